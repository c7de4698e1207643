"""Turns code that is written against a backend into a fixed list of Array API calls.

The code runs once, on symbols that stand for its arguments. All that doesn't depend on them, such as a
factorisation or a cache, is ordinary NumPy, and ends as a constant. What is left has no checks, loops or caches, so
any library can run it, and trace it in turn.
"""

from .backend import tracing_backend
from .program import Program
from .runner import Runner
from .symbol import Symbol

__all__ = ["Program", "Runner", "Symbol", "tracing_backend"]
