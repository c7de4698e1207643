"""Where a training run stands."""

import math
from dataclasses import dataclass, field

from ..model import Cascade
from .optimizer import State


@dataclass(frozen=True, slots=True)
class Result:
    """A run after some whole number of steps. `train` returns the last one, and callbacks see one each epoch.

    Attributes:
        latest: The cascade after the last step.
        state: The optimizer's state, to go on from `latest` with.
        history: A dict for each epoch, with "epoch", "step", "seconds", "loss" (the mean over its batches,
            each before its step), and "validation_loss" and "validation_<metric>" if there is validation data.
        stopped: Why the run ended: "epochs", "steps", "seconds", "data", "callback", "early_stopping",
            "converged" (`AdaptiveAlpha` can improve no copy) or "interrupted". None while it goes on.
        average: The running average of the cascades, if one is kept.
        best: The cascade with the best validation score, if `EarlyStopping` is used.
        steps: Steps taken in this run.
        seconds: Time spent in this run.
        recoveries: How often the run went back after a step that failed or diverged.
    """

    latest: Cascade
    state: State
    history: list[dict[str, float]] = field(default_factory=list)
    stopped: str | None = None
    average: Cascade | None = field(default=None, repr=False)
    best: Cascade | None = field(default=None, repr=False)
    steps: int = 0
    seconds: float = 0.0
    recoveries: int = field(default=0, kw_only=True)

    # The rest is what a resumed run needs besides.
    #: The score of `best`, and the epochs since it last gained.
    best_score: float = field(default=math.inf, repr=False)
    stale_epochs: int = field(default=0, repr=False)
    #: The batches of this epoch so far, the sum of their rows' losses, and the number of those rows.
    position: int = field(default=0, repr=False)
    loss_sum: float = field(default=0.0, repr=False)
    rows_seen: int = field(default=0, repr=False)
    #: The value of ``state.step`` when `average` was begun.
    average_start: int = field(default=0, repr=False)
    #: The latest steps in a row that could not improve the cascade.
    idle_steps: int = field(default=0, repr=False)
    #: The cascade that a recovery would go back to, the running mean of the batches' losses, and its lowest value.
    fallback: Cascade | None = field(default=None, repr=False)
    running_loss: float = field(default=math.inf, repr=False)
    lowest_running_loss: float = field(default=math.inf, repr=False)

    @property
    def current(self) -> Cascade:
        """The cascade that is validated: `average` if there is one, and otherwise `latest`."""
        return self.average or self.latest

    @property
    def cascade(self) -> Cascade:
        """The cascade to use: `best` if there is one, and otherwise `current`."""
        return self.best or self.current
