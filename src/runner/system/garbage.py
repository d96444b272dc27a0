"""Python's garbage collector, in the processes that are ours alone."""

import gc


def collect_less_often() -> None:
    """Importing torch and Numba makes so many objects that searching them costs a tenth of a
    command's start. Cycles that a user's environment leaves behind must still go soon."""
    gc.set_threshold(10_000)
