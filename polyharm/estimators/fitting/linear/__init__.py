"""Cross-validated linear models: the least that a default fit must match."""

from .candidate import linear_candidate

__all__ = ["linear_candidate"]
