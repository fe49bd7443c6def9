"""Put a model and its weights on disk: in one file, or in two if they are too large for one."""

import copy
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from tinynet.formats.files import PathLike, atomic_write, expand

if TYPE_CHECKING:
    from onnx import ModelProto

MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the weights' names and shapes
SMALL = 1024  # bytes. Shape inference reads lists of sizes, so these stay with the nodes


def check(model: ModelProto, weights: dict[str, np.ndarray]) -> None:
    """Run ONNX's own checks. Large weights pass as inputs, so they are not copied."""
    from onnx import checker, helper, numpy_helper

    model = copy.deepcopy(model)
    for name, array in weights.items():
        if array.nbytes <= SMALL:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    checker.check_model(model, full_check=True)


def save(path: PathLike, model: ModelProto, weights: dict[str, np.ndarray]) -> None:
    """Add the weights to `model` and write it. Too many go beside it, in `path` + ".data"."""
    from onnx import helper

    too_large = model.ByteSize() + sum(array.nbytes for array in weights.values()) > MOST_BYTES
    beside = expand(path).with_name(f"{expand(path).name}.data")
    with ExitStack() as files:
        file = files.enter_context(atomic_write(path))
        data = files.enter_context(atomic_write(beside)) if too_large else None
        for name, array in weights.items():
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = model.graph.initializer.add(name=name, dims=array.shape, data_type=kind)
            raw = array.astype(array.dtype.newbyteorder("<"), copy=False)
            if data and array.nbytes > SMALL:
                tensor.data_location = tensor.EXTERNAL
                place = {"location": beside.name, "offset": data.tell(), "length": array.nbytes}
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
                data.write(raw.data)
            else:
                tensor.raw_data = raw.tobytes()
        file.write(model.SerializeToString())
