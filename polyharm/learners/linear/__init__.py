"""Cross-validated linear models: the least that a default fit must match."""

from .learner import linear_candidate, usual_sample_size

__all__ = ["linear_candidate", "usual_sample_size"]
