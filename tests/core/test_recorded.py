"""Replay what MXNet answered. Each `play_` function returns {label: result}, like `expected`."""

import functools
import json
import operator
from pathlib import Path

import numpy as np
import pytest
from support import chain

import tinynet
from tinynet import MXNetError, autograd, gluon, nd, nn

FOLDER = Path(__file__).parent / "recorded"
GROUPS = ("ops", "operators", "layers", "losses", "optimizers", "nets")
CASES = {group: json.loads((FOLDER / group / "cases.json").read_text()) for group in GROUPS}


@functools.cache
def archive(group):
    return np.load(FOLDER / group / "arrays.npz")


class Case(dict):
    def __init__(self, group, fields, folder):
        super().__init__(fields)
        self.arrays, self.file = archive(group), folder / "saved"
        self.inputs, self.params = self.tensors("inputs"), self.tensors("params")

    def tensor(self, key):
        return nd.array(self.arrays[key], dtype=self.arrays[key].dtype)

    def tensors(self, field):
        return {name: self.tensor(key) for name, key in self.get(field, {}).items()}

    def value(self, written):
        match written:
            case {"call": path}:
                args = self.value(written.get("args", []))
                return resolve(path)(*args, **self.options(written.get("kwargs", {})))
            case {"input": name}:
                return self.inputs[name]
            case {"numpy": name}:
                return np.array(self.inputs[name], np.float64)
            case {"list": items}:
                return items
            case {"slice": ends}:
                return slice(*ends)
            case {"ellipsis": _}:
                return ...
            case {"float": text}:
                return float(text)
            case list():
                return tuple(map(self.value, written))
        return written

    def options(self, written):
        return {name: self.value(option) for name, option in written.items()}

    def trainer(self, params):
        return gluon.Trainer(params, self["optimizer"], self.options(self["optimizer_params"]))


def resolve(path):
    owner, _, name = path.partition(".")
    if owner == "method":
        return lambda x, *args, **options: getattr(x, name)(*args, **options)
    if owner == "attribute":
        return operator.attrgetter(name)
    return getattr(operator, name) if owner == "operator" else operator.attrgetter(path)(tinynet)


def labelled(prefix, results):
    if isinstance(results, dict | list | tuple):
        items = results.items() if isinstance(results, dict) else enumerate(results)
        return {f"{prefix}.{name}": result for name, result in items}
    return {prefix: results}


def differentiate(case, forward):
    wanted = {name: case.inputs[name] for name in case.get("differentiate", [])}
    for x in wanted.values():
        x.attach_grad(case.get("grad_req", "write"))
    if wanted or "backward" in case:
        for _ in range(case.get("repeat", 1)):
            with autograd.record(train_mode=case.get("mode") != "predict"):
                y = forward()
            y.backward(case.tensor(case["head_grad"]) if "head_grad" in case else None)
    else:
        y = forward()
    plain = "value" in case.get("expected", ())
    found = {"value": np.array(y, np.float64)} if plain else labelled("output", y)
    return found | labelled("grad", {name: x.grad for name, x in wanted.items()})


def play_op(case):
    return differentiate(case, lambda: case.value(case)) | labelled("after", case.inputs)


def play_layer(case):
    layer = case.value(case)
    layer.initialize()
    layer(case.inputs["x"])
    params = {name: getattr(layer, name) for name in case.params}
    trained = {name: param for name, param in params.items() if param.grad_req != "null"}
    for name, param in params.items():
        param.set_data(case.params[name])
    for param in trained.values():
        param.grad_req = case.get("grad_req", "write")
    found = differentiate(case, lambda: layer(case.inputs["x"]))
    found |= labelled("grad", {name: param.grad() for name, param in trained.items()})
    return found | labelled("after", {name: param.data() for name, param in params.items()})


def play_loss(case):
    given = [case.inputs[key] for key in ("pred", "label", "sample_weight") if key in case.inputs]
    return differentiate(case, lambda: case.value(case)(*given))


def play_optimizer(case):
    params = gluon.ParameterDict()
    for name, start in case.params.items():
        params.get(name, **case.get("param_attrs", {}).get(name, {})).set_data(start)
    trainer, trajectories = case.trainer(params), {name: [] for name in params}
    for step in range(case["steps"]):
        if rate := case.get("set_learning_rate", {}).get(str(step)):
            trainer.set_learning_rate(rate)
        with autograd.record():
            terms = [param.data() * case.inputs[name][step] for name, param in params.items()]
        autograd.backward([term for term in terms if term.requires_grad])
        trainer.step(case["batch_size"])
        for name, param in params.items():
            trajectories[name].append(param.data().asnumpy())
    return labelled("trajectory", trajectories)


def play_scheduler(case):
    return {"value": np.array(list(map(case.value(case), range(case["updates"]))), np.float64)}


class Residual(nn.HybridBlock):
    def __init__(self, case, body, shortcut):
        super().__init__()
        self.body, self.shortcut = build(case, body), build(case, shortcut or [])

    def hybrid_forward(self, F, x):
        return F.relu(self.body(x) + self.shortcut(x))


def build(case, layers):
    return chain(*[Residual(case, **x) if "body" in x else case.value(x) for x in layers])


def play_net(case):
    net, x = build(case, case["layers"]), case.inputs["x"]
    nd.save(case.file, case.params)
    net.load_parameters(FOLDER / "nets" / case["file"] if "file" in case else case.file)
    net.hybridize("hybridize" in case)
    found = {"output": net(x)}
    if "steps" in case:
        trainer, found["losses"] = case.trainer(net.collect_params()), []
        for _ in range(case["steps"]):
            with autograd.record():
                losses = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), case.inputs["label"])
            losses.backward()
            trainer.step(len(x))
            found["losses"].append(losses.asnumpy())
        found["output_after"] = net(x)
    net.save_parameters(case.file)
    saved = nd.load(case.file)
    assert saved.keys() == case.params.keys()
    return found | labelled("saved", saved) | labelled("after", saved)


def play_file(case):
    if "file" not in case:
        named = {name: case.inputs[name] for name in case["names"]}
        forms = {"dict": named, "list": [*named.values()], "single": named[case["names"][0]]}
        nd.save(case.file, forms[case["container"]])
    found = labelled(
        "output", nd.load(FOLDER / "nets" / case["file"] if "file" in case else case.file)
    )
    assert found.keys() == case["expected"].keys()
    return found


def replay(group, fields, folder):
    case = Case(group, fields, folder)
    play = globals()[f"play_{case['kind']}"]
    if "raises" in case:
        with pytest.raises((ValueError, IndexError, MXNetError)):
            play(case)
        return
    found = play(case)
    for label, key in case["expected"].items():
        got, want = np.asarray(found[label]), case.arrays[key]
        assert (label, got.shape, got.dtype) == (label, want.shape, want.dtype)
        atol = case.get("atol", 2e-5) * float(np.abs(want).max(initial=1))
        np.testing.assert_allclose(got, want, case.get("rtol", 1e-4), atol, err_msg=label)


def cases_of(*groups):
    cases = [pytest.param(g, case, id=f"{g}/{case['id']}") for g in groups for case in CASES[g]]
    return pytest.mark.parametrize("group, case", cases)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recorded")


def test_every_case_is_here():
    assert sum(map(len, CASES.values())) == 628 + 117


@cases_of("ops", "operators", "losses")
def test_recorded(group, case, folder):
    replay(group, case, folder)


@cases_of("layers", "optimizers", "nets")
def test_recorded_on_both_paths(group, case, folder, path):
    replay(group, case, folder)
