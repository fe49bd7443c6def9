"""Run a block's code once without values, and from then on run what it did as one plan."""

from tinynet.plans.planner import Planner, invalidate_plans
from tinynet.plans.tracing import Trace, assign, stand_in, trace

__all__ = ["Planner", "Trace", "assign", "invalidate_plans", "stand_in", "trace"]
