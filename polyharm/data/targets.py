"""What a fit aims at: classes or real numbers, and how a user's y becomes the terms' targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import one_of, positive
from ..backends import Array, Backend, home_of
from ..model.input_rows import float_dtype
from ..terms.output_map import OutputMap
from ..training.losses import KL, CrossEntropy, Huber, Loss, Poisson
from ..training.processes import Processes
from . import labels
from .dataset import Dataset, Given
from .encoders import ClassMarker, Standardiser, unchanged
from .inputs import read_real_targets
from .target_scale import scaled_to


@dataclass(frozen=True, eq=False)
class RealTargets:
    """Real numbers, which the terms see with a mean of 0 and a spread of 1.

    Under the Poisson loss they have a mean of 1 instead, and the terms sum to their logarithm.

    Attributes:
        loss: What training minimises.
        output_map: From the terms' sum back to the user's units.
    """

    loss: Loss
    output_map: OutputMap
    classes = None

    @classmethod
    def of(cls, data: Dataset, flat: bool, loss: Loss, dtype: str, *, takes_logarithms: bool) -> "RealTargets":
        """The targets of some rows, for a model in `dtype`."""
        ones, zeros = np.ones(data.y.shape[1]), np.zeros(data.y.shape[1])
        output_dtype = "float32" if float_dtype(data.y) == dtype == "float32" else "float64"
        warps, exponential = ones if takes_logarithms else None, isinstance(loss, Poisson)
        return cls(loss, OutputMap(ones, zeros, flat, output_dtype, exponential=exponential, warps=warps)).rescaled(
            data
        )

    def __post_init__(self) -> None:
        if isinstance(self.loss, Poisson) != self.output_map.exponential:
            raise ValueError("A fitted model can't change to or from the Poisson loss. Fit a new one.")

    def rescaled(self, data: Dataset) -> "RealTargets":
        """These targets with the scale of other rows."""
        self._require_within_reach(data)
        output_map = scaled_to(data, self.output_map, robust=isinstance(self.loss, Huber))
        if output_map.exponential:
            means = np.where(output_map.offset > 0, output_map.offset, 1.0)
            output_map = replace(output_map, scale=means, offset=np.zeros_like(means))
        return replace(self, output_map=output_map)

    def _require_within_reach(self, data: Dataset) -> None:
        """Raise if a target lies at or beyond the pole of its warp."""
        warps, poles = self.output_map.warps, self.output_map.offset
        if warps is None:
            return
        least, greatest = data.target_extremes()
        nearest = np.where(warps > 0, least, greatest)
        beyond = np.flatnonzero((warps != 0) & (np.sign(warps) * (nearest - poles) <= 0))
        if len(beyond):
            output = beyond[0]
            raise ValueError(
                f"y has {nearest[output]:g} in column {output}, but the model's target_transform keeps that output "
                f"{'above' if warps[output] > 0 else 'below'} {poles[output]:g}. "
                "Fit a new model, with target_transform=None if later values may lie anywhere."
            )

    def errors(self, sums: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """The errors of some sums (v, s), in the units of the predictor's `Deviation`."""
        if not self.output_map.exponential:
            return encoded - sums
        roots = np.exp(np.clip(sums, -60, 60) / 2)
        return encoded / roots - roots

    def constant_for(self, xp: Any, means: Array) -> Array:
        """The sums that stand for mean encoded targets."""
        return xp.log(means + 1e-6) if self.output_map.exponential else means

    def with_loss(self, loss: Loss) -> "RealTargets":
        """These targets under another loss."""
        return replace(self, loss=loss)

    def encoded(self, data: Dataset) -> Dataset:
        """The rows, with this scale as their encoding."""
        backend, n_outputs = data.backend, self.output_map.n_outputs
        if data.y.shape[1] != n_outputs:
            raise ValueError(f"y has {data.y.shape[1]} columns, and the model has {n_outputs} targets.")
        projection = None if self.output_map.basis is None else self.projection(backend)
        return replace(data, encode=Standardiser(backend, self.output_map, projection))

    def projection(self, backend: Backend) -> Array:
        """(s, m), from standardised targets to the components that the output map's basis mixes."""
        assert self.output_map.basis is not None
        return backend.asarray(np.linalg.pinv(self.output_map.basis), "float64")

    def dataset(self, given: Given) -> Dataset:
        """Checked features with the user's y."""
        data = self.encoded(real_dataset(given)[0])
        self._require_within_reach(data)
        return data


def real_dataset(given: Given) -> tuple[Dataset, bool]:
    """Checked features with real targets in the user's units, and whether y was flat."""
    targets, flat = read_real_targets(given.y, given.X.shape[0], given.backend, given.used, allow_nan=True)
    return given.dataset(targets, unchanged).with_unit_weights(), flat


@dataclass(frozen=True, eq=False)
class ClassTargets:
    """Classes, which the terms see as ±1, or as one-hot rows where their outputs are logits.

    Attributes:
        loss: What training minimises.
        output_map: From the terms' sum to logits. Two classes have one, the log-odds of the second.
        classes: The sorted labels.
        class_weight: The estimator's parameter.
    """

    loss: Loss
    output_map: OutputMap
    classes: np.ndarray
    class_weight: Any

    @classmethod
    def of(cls, classes: np.ndarray, class_weight: Any, loss: Loss, dtype: str) -> "ClassTargets":
        """The targets for some classes, before calibration."""
        n_outputs = 1 if len(classes) == 2 else len(classes)
        output_map = OutputMap(np.full(n_outputs, usual_scale(loss)), np.zeros(n_outputs), n_outputs == 1, dtype)
        return cls(loss, output_map, classes, class_weight)

    def dataset(self, given: Given) -> Dataset:
        """Checked features with the user's labels."""
        codes = labels.encode(labels.read_labels(given.y, given.X.shape[0], given.backend, given.used), self.classes)
        data = given.dataset(codes, unchanged)
        if self.class_weight is not None:
            data = replace(data, weights=self._times_class_weights(data))
        return self.encoded(data.with_unit_weights())

    def with_loss(self, loss: Loss) -> "ClassTargets":
        """These classes under another loss, before calibration."""
        return self.of(self.classes, self.class_weight, loss, self.output_map.dtype)

    def rescaled(self, data: Dataset) -> "ClassTargets":
        """These targets, since classes have no scale."""
        return self

    def constant_for(self, xp: Any, means: Array) -> Array:
        """The sums that stand for mean encoded targets."""
        if not takes_logits(self.loss):
            return means
        return xp.log(means + 1e-6) - (xp.log(1 - means + 1e-6) if self.output_map.flat else 0.0)

    def encoded(self, data: Dataset) -> Dataset:
        """Rows whose y is class numbers, with the encoding that the loss takes."""
        backend = data.backend
        first_with_output = 1 if self.output_map.flat else 0
        columns = backend.asarray(np.arange(first_with_output, len(self.classes)), "int32")
        others = 0.0 if takes_logits(self.loss) else -1.0
        return replace(data, encode=ClassMarker(backend, columns, self.output_map.dtype, others))

    def _times_class_weights(self, data: Dataset) -> Array:
        codes, weights = data.y, data.weights
        home, by_class = home_of(codes), self._class_weights(data.take(codes), data.processes)
        by_row = home.xp.take(home.asarray(by_class / (by_class.max() or 1), "float64"), codes)
        if weights is None:
            return by_row
        both = home if home.owns(weights) else data.backend
        return both.asarray(by_row, "float64") * both.asarray(weights, "float64")

    def _class_weights(self, codes: Array, processes: Processes) -> np.ndarray:
        classes, given = self.classes.tolist(), self.class_weight
        if isinstance(given, dict):
            unknown = [label for label in given if label not in classes]
            if unknown and not all(label in given for label in classes):
                raise ValueError(f"class_weight names {unknown[0]!r}, which is not among the classes {classes}.")
            return np.array([positive("A class weight", given.get(label, 1), or_zero=True) for label in classes])
        one_of("class_weight", given, ("balanced",))
        sizes = np.sum(processes.gather(labels.class_sizes(codes, len(classes))), axis=0)
        return 1 / np.maximum(sizes, 1)


type Targets = RealTargets | ClassTargets


def takes_logits(loss: Loss) -> bool:
    """Whether a loss reads outputs as logits, and targets as one-hot rows."""
    return isinstance(loss, KL | CrossEntropy)


def usual_scale(loss: Loss) -> float:
    """From a classifier's sums to logits, before calibration: a sum of 1 is a probability near 0.95."""
    return 1.0 if takes_logits(loss) else 3.0
