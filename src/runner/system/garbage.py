"""Python's garbage collector, in the processes that are ours alone."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def collect_less_often() -> None:
    """Importing torch and Numba makes so many objects that searching them costs a tenth of a
    command's start. Cycles that a user's environment leaves behind must still go soon."""
    gc.set_threshold(10_000)


@contextmanager
def first_import(library: str) -> Iterator[None]:
    """If `library` is new, what exists by the end is never searched, which saves a second or two.

    No module of a user's may be among that: a file that it left open would not be flushed at exit.
    """
    if library in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()
