"""Everything that a recipe is given."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..backends import Array, Backend
from ..data.dataset import Dataset
from ..data.grouping import RowKeys
from ..data.targets import Targets
from ..errors import TrainingInterrupted
from ..features.columns import Columns
from ..training import Result
from ..training.losses import Loss
from ..estimators.fit import Fit
from .config import Config


@dataclass(frozen=True)
class Task:
    """One call of `fit` or `partial_fit`, with its arguments read and checked.

    Attributes:
        config: The estimator's parameters.
        columns: The user's columns.
        targets: What the outputs are, and the loss.
        data: The rows to learn from.
        keys: Their hashes, which say which of them belong together.
        validation: The user's own rows to validate on.
        gradients: (rows of X, s, n), the encoded targets' known derivatives, with NaN for the others.
    """

    config: Config
    columns: Columns
    targets: Targets
    data: Dataset
    keys: RowKeys
    validation: Dataset | None = None
    gradients: Array | None = None

    @property
    def backend(self) -> Backend:
        """Where the fit runs."""
        return self.data.backend

    @property
    def n_outputs(self) -> int:
        """The number of encoded targets, which the terms sum to."""
        return self.targets.output_map.n_sums

    def with_config(self, **changes: Any) -> "Task":
        """This task with other parameters."""
        return replace(self, config=replace(self.config, **changes))

    def with_loss(self, loss: Loss) -> "Task":
        """This task with another loss. A classifier's targets and output map follow it."""
        targets = self.targets.with_loss(loss)
        validation = self.validation and targets.encoded(self.validation)
        return replace(self, targets=targets, data=targets.encoded(self.data), validation=validation)

    def with_own_checkpoint(self, tag: str) -> "Task":
        """This task with a tag in the name of its checkpoint, so that each of several runs has a file."""
        checkpoint = self.config.checkpoint
        if checkpoint is None:
            return self
        path = Path(checkpoint.path)
        return self.with_config(checkpoint=replace(checkpoint, path=path.with_name(f"{path.stem}.{tag}{path.suffix}")))


class FitInterrupted(TrainingInterrupted):
    """Ctrl-C stopped a fit that already had a usable model.

    Attributes:
        fit: The best model so far.
    """

    def __init__(self, result: Result | None, fit: Fit) -> None:
        super().__init__(result)
        self.fit = fit
