"""Each case of pytorch_cases.py: PyTorch's recorded values, higher derivatives, and summaries."""

import pickle

import numpy as np
import pytest
from pytorch_cases import CASES, RECORDED, our_results, prepared
from support import same

from tinynet.testing import check_grad

pytestmark = pytest.mark.parametrize("name", CASES)


def recorded(name):
    with np.load(RECORDED) as arrays:
        return arrays[name]


def test_values_and_gradients_in_float64(name):
    same(np.concatenate(our_results(*prepared(CASES[name])), None), recorded(name), 1e-7)


def test_values_and_gradients_in_float32(name, path):
    results = our_results(*prepared(CASES[name], dtype="float32"))
    assert all(x.dtype == np.float32 for x in results)
    same(np.concatenate(results, None), recorded(name), 1e-4)


def test_third_derivatives(name):
    block, inputs = prepared(CASES[name])
    check_grad(block, *inputs, order=3)


def test_a_summary_needs_no_initialization(name):
    block, inputs = prepared(CASES[name], dtype="float32")
    summary = CASES[name].ours().summary(*inputs)
    assert summary.rows[-1].shape == block(*inputs).shape
    assert summary.params == sum(p.data().size for p in block.collect_params().values())


def test_pickling(name):
    block, inputs = prepared(CASES[name])
    same(pickle.loads(pickle.dumps(block))(*inputs), block(*inputs), 0)
