"""Proximal policy optimisation."""

from runner.learners.ppo.learner import Ppo

__all__ = ["Ppo"]
