"""Demonstrations: the transition type, its checks, and one reader a format."""

from runner.demos.demonstrations import Demonstrations
from runner.demos.loading import from_arrays, load
from runner.demos.writing import save

__all__ = ["Demonstrations", "from_arrays", "load", "save"]
