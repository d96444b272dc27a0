"""Demonstrations: readers yield arrays, and shared stages decide what they are and how they end."""

from runner.demos.demonstrations import Demonstrations, save
from runner.demos.loading import load

__all__ = ["Demonstrations", "load", "save"]
