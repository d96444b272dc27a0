"""Demonstrations: readers yield arrays, and shared stages decide what they are and where they end."""

from runner.demos.demonstrations import Demonstrations
from runner.demos.loading import load
from runner.demos.writing import save

__all__ = ["Demonstrations", "load", "save"]
