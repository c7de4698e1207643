"""Cross-validated linear models: the least that a default fit must match."""

from .learner import Linear

__all__ = ["Linear"]
