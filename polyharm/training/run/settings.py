"""What a run is to do."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..callbacks import Callback, EarlyStopping, Metric
from ..checkpoint import Checkpoint
from ..data.arrays import ArraySource
from ..data.source import Source
from ..description import checksum, describe
from ..optimizer import Optimizer
from ..processes import ALONE, Processes
from ..result import Result
from .recorder import plain_state


@dataclass
class RunSettings:
    """A run's settings, as `train` describes them."""

    optimizer: Optimizer
    source: Source
    validation: ArraySource | None = None
    epochs: float = math.inf
    steps: float = math.inf
    seconds: float = math.inf
    seed: int = 0
    average: bool = False
    dropout: float = 0.0
    recover: bool = False
    early_stopping: EarlyStopping | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    callbacks: Sequence[Callback] = ()
    checkpoint: Checkpoint | None = None
    processes: Processes = ALONE
    progress: bool | None = False

    @property
    def most_steps(self) -> float:
        """The steps that the budgets of epochs and steps allow."""
        return min(self.epochs * self.source.steps, self.steps)

    def description(self, start: Result) -> dict[str, Any]:
        """What processes must share, and a resumed run must repeat, but for the data."""
        state = start.state
        values = checksum(*(package.weights for package in start.latest.packages), *state.moments)
        rules = {
            "seed": self.seed,
            "average": bool(self.average),
            "dropout": self.dropout,
            "recover": bool(self.recover),
            "early_stopping": self.early_stopping,
            "state": plain_state(state),
        }
        return {"start": values, "optimizer": describe(self.optimizer), "training": describe(rules)}
