"""Splitting batches and clipping gradients."""

import numpy as np
import pytest

from tinynet import nd
from tinynet.gluon import utils


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("max_norm", [1, 0.001])
def test_clipping_a_norm_past_the_end_of_float16(dtype, max_norm):
    arrays = [nd.full(4, 30000, dtype=dtype), nd.full(4, 40000, dtype=dtype)]
    assert utils.clip_global_norm([*arrays, arrays[0]], max_norm) == pytest.approx(100_000)
    np.testing.assert_allclose(
        [a.item() for a in (arrays[0][0], arrays[1][0])], [0.3 * max_norm, 0.4 * max_norm], 2e-3
    )


@pytest.mark.parametrize("size", [0, 3])
def test_far_more_slices_than_examples_are_refused(size):
    assert len(utils.split_data(nd.ones(size), 4, even_split=False)) == 4
    with pytest.raises(ValueError, match="Ask for fewer"):
        utils.split_data(nd.ones(size), 10**9, even_split=not size)
