"""Sweep presets."""
