"""Kernels for lesser CPUs, whose vectors are narrower."""

from pathlib import Path

import pytest
from kernels.comparing import python

from tinynet.kernels.codegen import cpu

OPS = Path(__file__).parents[1] / "ops"
SAMPLE = [
    "test_conv.py::test_winograd[after-shape1-50-3-0]",
    "test_conv.py::test_weight_gradient_through_pooling[NaNs-shape1-5-5-options1-pool1]",
    "test_matmul.py::test_dense[after-9-33-17]",
    "test_pointwise.py::test_every_formula[after-exp]",
    "test_pointwise.py::test_powers_are_rounded_as_float64_rounds_them[NaNs]",
    "test_reduce.py::test_batch_norm[before-shape1]",
    "test_reduce.py::test_cross_entropy[after-int64-0-40]",
]


@pytest.mark.parametrize(("level", "lanes"), [("avx2", 8), ("sse", 4)])
def test_a_sample_of_the_tests_at_each_narrower_width(level, lanes):
    if not cpu.X86 or lanes >= cpu.LANES:
        pytest.skip(f"{level} is not below this CPU")
    arguments = ["-q", "-p", "no:cacheprovider", *[str(OPS / test) for test in SAMPLE]]
    code = f"""
import pytest
pytest.main({arguments})
from tinynet.kernels.codegen import LANES
print(LANES)
"""
    *_, summary, width = python(code, TINYNET_CPU=level).splitlines()
    assert "passed" in summary and "failed" not in summary and "error" not in summary
    assert int(width) == lanes


def test_a_cpu_out_of_reach_is_refused(monkeypatch):
    monkeypatch.setenv("TINYNET_CPU", "avx1024")
    with pytest.raises(ValueError, match=r"TINYNET_CPU must be unset.*'avx1024'"):
        cpu._target()
