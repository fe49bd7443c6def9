"""Which of a file's names go to which parameters."""

import numpy as np
import pytest
from support import all_same, ready, values

from tinynet import nd, nn


def named_net():
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(2, in_units=3), nn.BatchNorm(in_channels=2))
    return ready(net)


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: name,
        lambda name: name.removeprefix("net_"),
        lambda name: ("aux:" if "running" in name else "arg:") + name,
        lambda name: ("aux:" if "running" in name else "arg:") + name.removeprefix("net_"),
    ],
)
def test_flat_names(rename, tmp_path):
    net = named_net()
    arrays = {rename(name): p.data() + 1 for name, p in net.collect_params().items()}
    nd.save(tmp_path / "flat.params", arrays)
    net.load_parameters(tmp_path / "flat.params")
    all_same(values(net), arrays.values(), 0)


def test_a_file_with_no_name_of_the_net_is_refused(tmp_path):
    nd.save(tmp_path / "other.params", {"features.0.weight": nd.ones((2, 3))})
    with pytest.raises(ValueError, match=r"It has features.0.weight, and the net 0.weight"):
        named_net().load_parameters(tmp_path / "other.params", None, True, True)


def test_a_shared_parameter_can_be_saved_once(tmp_path):
    first, second = (nn.Sequential(*[ready(nn.Dense(2, in_units=2))] * 2) for _ in "ab")
    first.save_parameters(tmp_path / "once.params", deduplicate=True)
    second.load_parameters(tmp_path / "once.params")
    assert len(nd.load(tmp_path / "once.params")) == 2
    all_same(values(second), values(first), 0)


def test_whose_dtype_counts(tmp_path):
    wide, net, file = named_net(), named_net(), tmp_path / "wide.params"
    wide.cast("float64")
    wide[0].bias.set_data([1e300, 0])
    wide.save_parameters(file)
    before = values(net)
    with pytest.raises(ValueError, match="too large for float32"):
        net.load_parameters(file, cast_dtype=True)
    all_same(values(net), before, 0)
    net.load_parameters(file, cast_dtype=True, dtype_source="saved")
    assert net[0].bias.data().asnumpy()[0] == np.float64(1e300)
