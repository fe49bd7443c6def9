import numpy as np
import pytest

from tinynet import nd

MANY = 100_000


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 1, "float16"),
        (-0.07, 0.07, "float16"),
        (-60_000, 60_000, "float16"),
        (1000, 1000.01, "float32"),
        (0.1, 0.3, "float64"),
    ],
)
def test_uniform_stays_from_low_to_below_high(low, high, dtype):
    x = nd.random.uniform(low, high, MANY, dtype)
    unit = (x.asnumpy().astype(float) - low) / (high - low)
    assert x.dtype is np.dtype(dtype).type
    assert 0 <= unit.min() < 0.01 and 0.99 < unit.max() < 1 and abs(unit.mean() - 0.5) < 0.01


def test_uniform_takes_equal_and_reversed_bounds():
    assert set(nd.random.uniform(2, 2, 9).tolist()) == {2}
    x = nd.random.uniform(1, 0, MANY, "float16").asnumpy()
    assert 0 < x.min() < 0.01 and 0.99 < x.max() <= 1


def test_float16_normals_are_float32_ones_rounded_once():
    def drawn(dtype):
        nd.random.seed(1)
        return nd.random.normal(-30_000, 3000, 1000, dtype).asnumpy()

    np.testing.assert_array_equal(drawn("float16"), drawn("float32").astype("float16"))


def test_out_gives_the_shape_and_takes_the_values():
    target = nd.zeros((3, 4), dtype="float64")
    assert nd.random.uniform(1, 2, out=target) is target and len(np.unique(target)) == 12
    nd.random.normal(9, 0.1, out=target)
    assert abs(target.mean() - 9) < 0.2
    nd.random.randint(3, 4, out=target)
    assert (target == 3).all()
    rows = nd.arange(50)
    nd.random.shuffle(rows, out=rows)
    assert sorted(rows.tolist()) == list(range(50)) != rows.tolist()


def test_draws_like_another_array():
    like = nd.zeros((40, 50), dtype="float64")
    uniform, normal = nd.random.uniform_like(like, 2, 4), nd.random.normal_like(like, 3, 0.5)
    for x in uniform, normal:
        assert (x.shape, x.dtype) == (like.shape, like.dtype) and abs(x.mean() - 3) < 0.05


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: nd.random.uniform(0, 1e5, dtype="float16"), "range of float16"),
        (lambda: nd.random.uniform(0, float("nan")), "range of float32"),
        (lambda: nd.random.normal(0, -1), "at least 0"),
        (lambda: nd.random.randint(0, 5000, dtype="float16"), "within float16"),
        (lambda: nd.random.randint(0, 300, out=nd.zeros(2, dtype="uint8")), "within uint8"),
    ],
)
def test_a_distribution_that_cannot_be_drawn_is_refused(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
