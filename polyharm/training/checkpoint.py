"""Where a run is saved, so that it can resume after being killed."""

from dataclasses import dataclass

from .._checks import positive
from ..records.container import PathLike


@dataclass(frozen=True)
class Checkpoint:
    """Where and how often a run is saved. It is also saved when it ends, and on Ctrl-C.

    Args:
        path: If the file exists, the run resumes from it.
        seconds: The least time between saves; 0 saves after every step.
    """

    path: PathLike
    seconds: float = 30.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "seconds", positive("seconds", self.seconds, or_zero=True))

    @classmethod
    def of(cls, given: "PathLike | Checkpoint | None") -> "Checkpoint | None":
        """A user's argument, with a bare path wrapped."""
        return given if given is None or isinstance(given, Checkpoint) else cls(given)
