"""Adversarial imitation learning experiments."""
