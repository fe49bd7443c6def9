"""Fill parameters from a file, all of them or none."""

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from tinynet import formats

if TYPE_CHECKING:
    from tinynet.gluon.parameter import Parameter

type Named = Mapping[str, Parameter]


def load(
    namings: Named | list[Named],
    filename: str | PathLike[str],
    owner: str,
    allow_missing: bool = False,
    ignore_extra: bool = False,
    cast_dtype: bool = False,
    dtype_source: str = "current",
) -> None:
    """Match the file's arrays to parameters by name. Of several namings, the best fit counts."""
    if dtype_source not in ("current", "saved"):
        raise ValueError(f"dtype_source must be 'current' or 'saved', got {dtype_source!r}")
    saved = formats.load_arrays(filename) or {}
    if not isinstance(saved, dict):
        raise ValueError(f"{filename} holds a list of arrays, not named parameters")
    # MXNet's export marks each name as a weight or as a running statistic.
    arrays = {name.removeprefix("arg:").removeprefix("aux:"): x for name, x in saved.items()}
    namings = namings if isinstance(namings, list) else [namings]
    params = max(namings, key=lambda naming: len(naming.keys() & arrays.keys()))
    found = {params[name]: array for name, array in arrays.items() if name in params}
    problems = _misfits(params, arrays, found)
    as_saved = cast_dtype and dtype_source == "saved"
    problems += [
        f"its values for {param.name} are too large for {np.dtype(param.dtype)}"
        for param, array in found.items()
        if not as_saved and param.overflows(array)
    ]
    if extra := [name for name in arrays if name not in params and not ignore_extra]:
        problems.insert(0, f"the net lacks {', '.join(extra)} (see ignore_extra)")
    if missing := [name for name, p in params.items() if p not in found and not allow_missing]:
        problems.insert(0, f"it lacks {', '.join(missing)} (see allow_missing)")
    if arrays and params and not found and not problems:
        problems.append(
            f"no name is in both. It has {next(iter(arrays))}, and the net {next(iter(params))}"
        )
    if problems:
        raise ValueError(f"{filename} does not match {owner}: {'; '.join(problems)}")
    for param, array in found.items():
        if as_saved and array.dtype.kind == "f":
            param.cast(array.dtype)
        param.set_data(array)


def _misfits(
    params: Named, arrays: dict[str, np.ndarray], found: dict[Parameter, np.ndarray]
) -> list[str]:
    problems = []
    for name in [name for name in arrays if name in params]:
        array, param = arrays[name], params[name]
        if not (array.size and param.fits(array.shape)):
            problems.append(f"its {name} has shape {array.shape}, not {param.shape}")
        elif array is not found[param] and not np.array_equal(array, found[param], True):
            problems.append(f"{name} is shared in the net, but not in the file")
    return problems
