"""Soft trees on what another model leaves, for the thresholds and exact values that it smooths over."""

from .learner import Trees

__all__ = ["Trees"]
