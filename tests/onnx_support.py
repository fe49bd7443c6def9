"""Runs ONNX files: on ONNX Runtime, or where that has no build, on onnx's reference evaluator."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops import op_max_pool

runtime = find_spec("onnxruntime") and import_module("onnxruntime")


class MaxPool(op_max_pool.MaxPool):
    """The evaluator's general code, since its shortcut for strides of 1 misreads `pads`."""

    op_domain = ""

    def _run(self, x, **attributes):
        return self._max_pool(x, **attributes)


def judge(file):
    """A function from the file's inputs to the list of its outputs."""
    if runtime:
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = runtime.InferenceSession(str(file), options)
        names = [x.name for x in session.get_inputs()]
    else:
        session = ReferenceEvaluator(str(file), new_ops=[MaxPool])
        names = session.input_names

    @np.errstate(all="ignore")
    def run(*inputs):
        return session.run(None, dict(zip(names, inputs)))

    run.session = session
    return run
