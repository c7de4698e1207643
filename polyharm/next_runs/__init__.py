"""Chooses the runs to make next."""

from .suggestion import suggest

__all__ = ["suggest"]
