"""Environments: building, stepping and restoring them, and their spaces."""
