"""The whole outcome of a fit: its predictor, what it chose, and what it can go on from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..backends import Backend
from ..data.seen import Seen
from ..errors import TrainingInterrupted
from ..model import Cascade
from ..predictor.predictor import Predictor
from ..records.cascades import cascade_from, cascade_record
from ..training import Result
from .stream import Stream


@dataclass(frozen=True)
class Progress:
    """Where training stopped, for `partial_fit` and a warm start.

    Attributes:
        trains_last_term: Whether the predictor's last term is a cascade that mini-batches can train further.
        latest: The cascade after the last step, if the predictor's is an average that `partial_fit` goes on with.
        steps: The steps taken so far.
        split_seed: Fixes which rows are held out.
        seen: The rows that the model was trained on. None if they are not known.
        fits: How many calls of `fit` the model has had.
        wishes: The parameters that the user gave for the last term's shape. None if they are not known.
        stream: What `partial_fit` remembers, if the last call was one.
    """

    trains_last_term: bool
    latest: Cascade | None
    steps: int
    split_seed: int
    seen: Seen | None
    fits: int
    wishes: dict[str, Any] | None = None
    stream: Stream | None = None

    @classmethod
    def at_start(cls, split_seed: int, labelled: bool) -> "Progress":
        """That of a model that has learned nothing. `labelled` is whether its rows come in the user's groups."""
        return cls(False, None, 0, split_seed, Seen.nothing(labelled), 0)

    def after(self, steps: int, seen: Seen | None, wishes: dict[str, Any]) -> "Progress":
        """The progress once the last term has been trained. The `wishes` count only if that term is new."""
        kept_wishes = self.wishes if self.trains_last_term else wishes
        return Progress(True, None, steps, self.split_seed, seen, self.fits, kept_wishes)

    def moved(self, source: Backend, target: Backend) -> "Progress":
        """This progress on another backend."""
        stream = self.stream and self.stream.moved(source, target)
        return replace(self, latest=self.latest and self.latest.to(target), stream=stream)

    def record(self, backend: Backend) -> dict[str, Any]:
        """The progress as plain values and host arrays."""
        return vars(self) | {
            "latest": self.latest and cascade_record(self.latest),
            "seen": self.seen and dict(vars(self.seen)),
            "stream": self.stream and self.stream.record(backend),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], backend: Backend) -> "Progress":
        """The inverse of `record`."""
        latest, seen = record["latest"], record["seen"]
        parts: dict[str, Any] = {"latest": latest and cascade_from(latest, backend), "seen": seen and Seen(**seen)}
        parts["stream"] = record["stream"] and Stream.from_record(record["stream"], backend)
        return cls(**record | parts)


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted estimator's one attribute.

    Attributes:
        predictor: What predicts.
        settings: What each "auto" became.
        history: The cascade's training history, as `Result.history`.
        progress: None if the model can't be trained further.
        importances: Each of the user's columns' share in the outputs' changes, if they were measured.
        failed_runs: The matrix (f, width) of the rows that had no target at all, on the host, if there were any.
    """

    predictor: Predictor
    settings: dict[str, Any]
    history: list[dict[str, float]] = field(default_factory=list)
    progress: Progress | None = None
    importances: np.ndarray | None = None
    failed_runs: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.importances is not None and self.importances.shape != (self.predictor.columns.count,):
            raise ValueError("A fit's importances don't match its columns.")
        if self.failed_runs is not None and self.failed_runs.shape[1:] != (self.predictor.columns.width,):
            raise ValueError("A fit's failed runs don't match its columns.")

    def to(self, backend: str | Backend) -> "Fit":
        """This fit on another backend."""
        predictor = self.predictor.to(backend)
        progress = self.progress and self.progress.moved(self.predictor.backend, predictor.backend)
        return replace(self, predictor=predictor, progress=progress)

    def record(self) -> dict[str, Any]:
        """The fit as plain values, host arrays and settings."""
        progress = self.progress and self.progress.record(self.predictor.backend)
        return vars(self) | {"predictor": self.predictor.record(), "progress": progress}

    @classmethod
    def from_record(cls, record: dict[str, Any], backend: Backend) -> "Fit":
        """The inverse of `record`."""
        progress = record["progress"] and Progress.from_record(record["progress"], backend)
        predictor = Predictor.from_record(record["predictor"], backend)
        return cls(
            predictor, record["settings"], record["history"], progress, record["importances"], record["failed_runs"]
        )


class FitInterrupted(TrainingInterrupted):
    """Ctrl-C stopped a fit that already had a usable model.

    Attributes:
        fit: The best model so far.
    """

    def __init__(self, result: Result | None, fit: Fit) -> None:
        super().__init__(result)
        self.fit = fit
