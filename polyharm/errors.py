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


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped training.

    Attributes:
        result: The result as of the last whole step.
    """

    def __init__(self, result: Any = None) -> None:
        super().__init__("Training was interrupted. This exception's .result holds the model so far.")
        self.result = result


class FileFormatError(ValueError):
    """A file is truncated, altered, foreign, or from a newer release."""
