"""Optional packages, imported when a feature first needs one."""

import importlib
from types import ModuleType


def require(module: str, purpose: str) -> ModuleType:
    """Import `module`, or say which package to install for `purpose`."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:  # it is there, but broken
            raise
        raise ModuleNotFoundError(
            f"{purpose} needs the {package} package. Install it with: pip install {package}",
            name=package,
        ) from None
