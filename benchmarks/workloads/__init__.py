"""The rows of everything.py. Importing a module adds its rows to the table."""

from workloads import data, layers, ops, steps, tools
from workloads.table import MXNET, ROWS

__all__ = ["MXNET", "ROWS", "data", "layers", "ops", "steps", "tools"]
