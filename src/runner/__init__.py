"""Adversarial imitation learning experiments. `train` and `resume` are the Python API."""

from typing import TYPE_CHECKING, Any

from runner.errors import InputError, RunError

if TYPE_CHECKING:
    from runner.api import Run, resume, train

__all__ = ["InputError", "Run", "RunError", "resume", "train"]


def __getattr__(name: str) -> Any:
    """The API imports torch, which `--help` must not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    from runner import api

    return getattr(api, name)
