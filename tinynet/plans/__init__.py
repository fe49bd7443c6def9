"""Run a block's Python on every call, noting its ops, and then run those as one fused plan.

notebook     notes the ops of one outermost call, and runs them when values are needed
tree         the sequences of ops seen before, which lead to their plans
plan         one graph, compiled by kernels/ or left to the `interpreter`
taped        a plan's run as one entry on the tape; `routes` knows the ways back through it
collector    keeps Python's garbage collector out of the way while a plan is made
tracing      a graph for looking at, from a run without values; and a graph's gradient
rewrite      changes to a graph that save work
batch        one graph for all batch sizes, from several traces; `frozen` runs that for serving
"""

from tinynet.plans.notebook import deferring, split
from tinynet.plans.tracing import Trace, is_tracing, stand_in, tensors_in, trace

__all__ = ["Trace", "deferring", "is_tracing", "split", "stand_in", "tensors_in", "trace"]
