"""The former names of chunking.py."""

from .chunking import ELEMENT_COST
from .chunking import Chunking as Layout

__all__ = ["ELEMENT_COST", "Layout"]
