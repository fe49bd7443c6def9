import numpy as np
import pytest
from support import chain, ready, same

from tinynet import MXNetError, autograd, cpu, gluon, init, nd, nn

TWO = [cpu(0), cpu(1)]


def losses_of_two_parts(net):
    with autograd.record():
        return [net(part) for part in gluon.utils.split_and_load(nd.array([[1], [3]]), TWO)]


def initialized(net, folder):
    net.initialize(init.Zero(), ctx=TWO)


def moved(net, folder):
    ready(net, init.Zero()).collect_params().reset_ctx(TWO)


def loaded(net, folder):
    nd.save(folder / "zero.params", {"weight": nd.zeros((1, 1))})
    net.load_parameters(folder / "zero.params", ctx=TWO)


def recast(net, folder):
    net.initialize(init.Zero(), ctx=[cpu(), cpu()])
    net(nd.ones((1, 1)))
    net.cast("float64")


@pytest.mark.parametrize("place", [initialized, moved, loaded, recast])
def test_on_two_contexts_no_part_of_the_gradient_is_lost(place, tmp_path):
    net = nn.Dense(1, use_bias=False)
    place(net, tmp_path)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1})
    for expected in -2, -4:
        autograd.backward(losses_of_two_parts(net))
        trainer.step(2)
        same(net.weight.data(), [[expected]])
    first, second = losses_of_two_parts(net)
    first.backward()
    with pytest.raises(MXNetError, match="several contexts"):
        second.backward()


def test_back_on_one_context_backward_overwrites_again():
    net = nn.Dense(1, use_bias=False, in_units=1)
    net.initialize(ctx=TWO)
    net.collect_params().reset_ctx(net.collect_params().list_ctx())
    for loss in losses_of_two_parts(net):
        loss.backward()
    same(net.weight.grad(), [[3]])


def test_values_too_large_for_float16_leave_the_parameter_as_it_was():
    param = gluon.Parameter("variance", shape=2)
    param.set_data([1e5, np.inf])
    with pytest.raises(ValueError, match="variance would have values too large for float16"):
        param.cast("float16")
    assert param.dtype is param.data().dtype is np.float32
    param.set_data([1, np.inf])
    param.cast("float16")
    with pytest.raises(ValueError, match="too large"):
        param.set_data([1e5, 0])
    assert param.data().tolist() == [1, np.inf]


def test_minus_one_is_a_size_that_is_not_known_yet():
    param = gluon.Parameter(shape=(2, -1), allow_deferred_init=True)
    param.initialize()
    param.shape = (-1, 3)
    assert param.data().shape == (2, 3)


@pytest.mark.parametrize("file", ["net.params", "net.safetensors"])
def test_a_dict_is_saved_and_loaded_by_name(file, tmp_path):
    saved, fresh = ready(nn.Dense(2, in_units=3, prefix="old_")), nn.Dense(2, prefix="new_")
    saved.collect_params().save(tmp_path / file, strip_prefix="old_")
    assert set(nd.load(tmp_path / file)) == {"weight", "bias"}
    with pytest.raises(ValueError, match="lacks new_weight"):
        fresh.collect_params().load(tmp_path / file)
    with pytest.raises(ValueError, match="does not start with the prefix 'old_'"):
        fresh.collect_params().load(tmp_path / file, restore_prefix="old_")
    fresh.collect_params().load(tmp_path / file, restore_prefix="new_")
    same(fresh.weight.data(), saved.weight.data(), 0)


def test_a_dict_can_take_the_dtype_of_its_file(tmp_path):
    params = ready(nn.Dense(1, in_units=1, use_bias=False, prefix="")).collect_params()
    nd.save(tmp_path / "wide", {"weight": nd.ones((1, 1), dtype="float64")})
    params.load(tmp_path / "wide", cast_dtype=True, dtype_source="saved")
    assert params["weight"].data().dtype is np.float64


def test_a_refused_update_adds_nothing():
    params = nn.Dense(1, prefix="a_").collect_params()
    other = chain(nn.Dense(1, prefix="b_"), nn.Dense(1, prefix="a_")).collect_params()
    with pytest.raises(ValueError, match="both called a_weight"):
        params.update(other)
    assert list(params) == ["a_weight", "a_bias"]


def test_verbose_initialization_names_each_initializer(capsys):
    nn.Dense(1, prefix="").initialize(init.Xavier(), verbose=True)
    assert capsys.readouterr().out == "weight: Xavier\nbias: Zero\n"
