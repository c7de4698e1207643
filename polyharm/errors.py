"""The exceptions that polyharm raises besides ValueError and TypeError."""

from typing import Any


class BackendError(RuntimeError):
    """A backend is missing, or an array lies somewhere other than the model."""


class MemoryLimitError(MemoryError):
    """A job needs more than its ``memory_limit``. Nothing has been allocated."""


class TrainingError(ArithmeticError):
    """A step could not be taken.

    Attributes:
        cascade: The last good cascade.
    """

    def __init__(self, message: str, cascade: Any = None) -> None:
        super().__init__(message)
        self.cascade = cascade


class DivergenceError(TrainingError):
    """Training overflowed, or ended much worse than it had been."""
