"""Everything that a recipe is given."""

from dataclasses import dataclass

from ...backends import Backend
from ...errors import TrainingInterrupted
from ...training import Result
from ..data.dataset import Dataset
from ..data.targets import Targets
from ..features.columns import Columns
from ..predictor.fit import Fit
from .config import Config


@dataclass(frozen=True)
class Task:
    """One call of `fit` or `partial_fit`, with its arguments read and checked.

    Attributes:
        config: The estimator's parameters.
        columns: The user's columns.
        targets: What the outputs are, and the loss.
        data: The rows to learn from.
        validation: The user's own rows to validate on.
    """

    config: Config
    columns: Columns
    targets: Targets
    data: Dataset
    validation: Dataset | None = None

    @property
    def backend(self) -> Backend:
        """Where the fit runs."""
        return self.data.backend

    @property
    def n_outputs(self) -> int:
        """s."""
        return self.targets.output_map.n_outputs


class FitInterrupted(TrainingInterrupted):
    """Ctrl-C stopped a fit that already had a usable model.

    Attributes:
        fit: The best model so far.
    """

    def __init__(self, result: Result, fit: Fit) -> None:
        super().__init__(result)
        self.fit = fit
