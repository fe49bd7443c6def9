"""`util` and `test_utils`: the questions that Gluon programs ask about their surroundings."""

from tinynet.npx import is_np_array, is_np_shape, reset_np, set_np

__all__ = ["is_np_array", "is_np_shape", "list_gpus", "reset_np", "set_np", "use_np"]


def use_np[T](decorated: T) -> T:
    """MXNet's mark for code that is written in `np`. Here `np`'s arrays work anywhere."""
    return decorated


def list_gpus() -> range:
    """The numbers of the GPUs, of which tinynet uses none."""
    return range(0)
