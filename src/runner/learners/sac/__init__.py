"""Soft actor-critic."""

from runner.learners.sac.learner import Sac

__all__ = ["Sac"]
