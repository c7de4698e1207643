"""A cascade or a fitted estimator as a torch module."""

from .module import CascadeModule

__all__ = ["CascadeModule"]
