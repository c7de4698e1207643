"""Soft trees on what the members leave, for the thresholds and exact values that a cascade smooths over."""

from .learner import with_trees

__all__ = ["with_trees"]
