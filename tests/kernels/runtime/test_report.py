import pytest

from tinynet import autograd, kernels, nd, nn


def test_a_profile_shows_each_pass_and_call_and_what_fell_back():
    net = nn.Sequential(nn.Conv2D(8, 3), nn.Lambda(lambda x: x.sin()), nn.Dense(10))
    net.initialize()
    x = nd.ones((16, 3, 12, 12))
    net(x)
    with kernels.force("kernels"), kernels.profile() as profile:
        for _ in range(3):
            with autograd.record():
                y = net(x)
            y.backward()
    lines = str(profile).splitlines()
    assert lines[-1] == "fell back to NumPy: cos, sin"
    assert sorted(profile.fallbacks) == ["cos"] * 3 + ["sin"] * 3
    for name in "forward", "backward":
        assert any(x.startswith(name) and "3 runs" in x and "workspace" in x for x in lines)
    (row,) = [line.split() for line in lines if line.endswith(" 1x1600x27x8")]
    assert row[1] == "matmul" and float(row[3]) > 0
    assert profile.speedup(1) == pytest.approx(1) and 1 <= profile.speedup(4) <= 4


def test_a_profile_ends_with_its_block():
    with kernels.force("kernels"):
        with kernels.profile() as profile:
            nd.ones((5, 5)).tanh()
        nd.dot(nd.ones((5, 5)), nd.ones((5, 5)))
    assert profile == {"map_cells"}
    assert str(profile).endswith("fell back to NumPy: nothing")
