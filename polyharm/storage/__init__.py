"""`save` and `load`. docs/saving.md describes the format."""

from .models import load, save

__all__ = ["load", "save"]
