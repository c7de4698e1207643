"""A cascade's run on mini-batches, and what it started from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import TrainingInterrupted
from ...features.scaling import Scaling
from ...model import Joined, Points
from ...model.constellation import Constellation
from ...terms.terms import CascadeTerm
from ...training import Result
from ...training.losses import Loss, as_loss
from ...training.optimizer import Optimizer
from .defaults import Settings


class Start(NamedTuple):
    """What pilots choose for a cascade.

    Attributes:
        scaling: With each input weighted by how much it matters.
        loss: What to minimise.
        ratio: The relative α.
        norm: The root-mean-square norm that the scaled rows are brought to.
        gain: How much the first package stretches them at the start.
        first: The first constellation, if it has been placed. The scaling then gives that norm already.
    """

    scaling: Scaling
    loss: Loss
    ratio: float
    norm: float
    gain: float = 1.0
    first: Constellation | None = None


@dataclass(frozen=True)
class Trained:
    """A cascade's run, with all that it was trained by.

    Attributes:
        scaling: From the columns to the cascade's inputs.
        result: The run.
        optimizer: What took its steps.
        settings: What each "auto" became.
    """

    scaling: Scaling
    result: Result
    optimizer: Optimizer
    settings: Settings

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the run."""
        return self.result.stopped == "interrupted"

    @property
    def loss(self) -> Loss:
        """What it minimised."""
        return as_loss(self.optimizer.loss)

    @property
    def term(self) -> CascadeTerm:
        """The model of the encoded targets."""
        return CascadeTerm(self.scaling, self.result.cascade)

    def reported_settings(self) -> dict[str, Any]:
        """The settings in the terms of the estimator's parameters."""
        scaling, cascade = self.scaling, self.result.cascade
        first = cascade.packages[0].constellation
        if isinstance(first, Joined):
            first = first.parts[1]
        scaling_name = "robust" if scaling.squash else None
        return vars(self.settings) | {
            "hidden_widths": cascade.widths[1:-1],
            "outputs": cascade.outputs,
            "n_points": first.n_points if isinstance(first, Points) else 0,
            "projection": scaling.n_outputs if scaling.projects else None,
            "scaling": "ramps" if scaling.has_ramps else scaling_name,
            "alpha": getattr(self.optimizer, "alpha", "auto"),
            "loss": self.loss,
            "sample": self.optimizer.sample,
        }


class Unfinished(TrainingInterrupted):
    """Ctrl-C stopped a cascade's training.

    Attributes:
        run: The run so far.
        fold: The fold that it held out.
    """

    def __init__(self, run: Trained, fold: int) -> None:
        super().__init__(run.result)
        self.run, self.fold = run, fold


def until_ctrl_c(train: Callable[..., Trained], *arguments: Any) -> Trained:
    """The run that `train` gives, or the one that Ctrl-C left."""
    try:
        return train(*arguments)
    except Unfinished as unfinished:
        return unfinished.run
