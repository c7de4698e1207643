"""The frozen problem that every learner is given."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..backends import Array, Backend
from ..backends.placement import on_host
from ..data.dataset import Dataset
from ..data.grouping import RowKeys
from ..data.targets import Targets
from ..features.columns import Columns
from ..training.losses import Loss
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
        failed: A mask (rows of X,) of the rows that are not in use because all their targets are NaN.
    """

    config: Config
    columns: Columns
    targets: Targets
    data: Dataset
    keys: RowKeys
    validation: Dataset | None = None
    gradients: Array | None = None
    failed: np.ndarray | None = None

    @property
    def backend(self) -> Backend:
        """Where the fit runs."""
        return self.data.backend

    @property
    def n_outputs(self) -> int:
        """The number of encoded targets, which the terms sum to."""
        return self.targets.output_map.n_sums

    @property
    def parts(self) -> list[slice]:
        """The outputs that are fitted together: each target by itself, or all classes, or a curve's components."""
        if self.targets.classes is not None or self.targets.output_map.basis is not None:
            return [slice(0, self.n_outputs)]
        return [slice(output, output + 1) for output in range(self.n_outputs)]

    @property
    def effort_of_a_part(self) -> float:
        """Parts share the work, though each still gets more than its share."""
        return self.config.effort / len(self.parts) ** 0.5

    @property
    def target_features(self) -> np.ndarray:
        """A mask of the matrix's columns that were made from the targets."""
        encoding = self.columns.encoding
        return np.zeros(self.columns.width, dtype=bool) if encoding is None else encoding.is_of_kind("lookup")

    @property
    def encodes_targets(self) -> bool:
        """Whether there are any such columns."""
        return bool(self.target_features.any())

    def with_config(self, **changes: Any) -> "Task":
        """This task with other parameters."""
        return replace(self, config=replace(self.config, **changes))

    def with_loss(self, loss: Loss) -> "Task":
        """This task with another loss. A classifier's targets and output map follow it."""
        return self.with_targets(self.targets.with_loss(loss))

    def with_targets(self, targets: Targets) -> "Task":
        """This task with its rows encoded for other targets."""
        validation = self.validation and targets.encoded(self.validation)
        return replace(self, targets=targets, data=targets.encoded(self.data), validation=validation)

    def on_host(self) -> "Task":
        """This task on NumPy, with copies of its arrays."""
        validation, gradients = self.validation and self.validation.on_host(), on_host(self.gradients)
        moved = replace(self, data=self.data.on_host(), validation=validation, gradients=gradients)
        return moved.with_targets(self.targets)

    def with_own_checkpoint(self, tag: str) -> "Task":
        """This task with a tag in the name of its checkpoint, so that each of several runs has a file."""
        checkpoint = self.config.checkpoint
        if checkpoint is None:
            return self
        path = Path(checkpoint.path)
        return self.with_config(checkpoint=replace(checkpoint, path=path.with_name(f"{path.stem}.{tag}{path.suffix}")))


def launches_dominate(backend: Backend) -> bool:
    """Whether a step's time is in its number of library calls, as on a GPU, so that steps should be few and large."""
    return backend.call_cost >= 1e7
