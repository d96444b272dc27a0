"""Python's garbage collector, in the processes that are ours alone."""

import gc
import importlib
import sys


def collect_less_often() -> None:
    """Importing torch and Numba makes so many objects that searching them costs a tenth of a
    command's start. Cycles that a user's environment leaves behind must still go soon."""
    gc.set_threshold(10_000)


def import_for_good(name: str) -> None:
    """What exists after this import is never searched, not even at exit, which saves a second.

    A user's module must not be among that, or a file that it leaves open would not be flushed.
    A plug-in imports torch, so there is nothing to do once that is there.
    """
    if "torch" not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(name)
            gc.freeze()
        finally:
            gc.enable()
