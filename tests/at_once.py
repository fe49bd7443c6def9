"""The judge of deferred execution: blocks whose every op runs as soon as it is asked for."""

import copy

from tinynet.core.tape import Mode
from tinynet.tensor.apply import run


class AtOnce:
    """Takes a Notebook's place, and notes nothing."""

    deferred, dry, scope, steps = True, False, (), ()
    note = staticmethod(run)

    def draw(self, sample, spec):
        return sample()

    def flush(self):
        pass


def at_once():
    return Mode(trace=AtOnce())


def op_by_op(net):
    """A copy of the net that no plan touches."""

    class OpByOp(type(net)):
        def __call__(self, *args):
            with at_once():
                return super().__call__(*args)

    twin = copy.deepcopy(net)
    twin.__class__ = OpByOp
    return twin
