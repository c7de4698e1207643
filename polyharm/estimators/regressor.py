"""Regression."""

from typing import Any, Self

import numpy as np

from ..backends import Array, Backend
from ..model.rows import float_dtype
from ..training.losses import Huber
from ..training.processes import Processes
from ..training.step.batch import checked_weights
from .base import CascadeEstimator
from .dataset import Dataset
from .inputs import read_real_targets
from .parameters import DESCRIPTIONS
from .scores import RegressorScore
from .search import Candidate, Search
from .target_scale import target_scale
from .uncertainty import CALIBRATION_ROWS, Uncertainty, anchor_count


class CascadeRegressor(RegressorScore, CascadeEstimator):
    __doc__ = f"""A polyharmonic cascade for one or several real targets.

    Each "auto" is chosen from the data's shape and validation scores.

    Args:
        loss: "squared", "huber", or a `Loss`. It sees targets of mean 0 and spread 1.{DESCRIPTIONS}
    Attributes:
        cascade_: The cascade. Its inputs are those that `scaling_` gives.
        settings_: What each "auto" became.
        history_: The chosen cascade's training history, as `Result.history`.
    """

    _losses = ("squared", "huber")
    _uncertainty: Uncertainty | None

    def __init__(
        self,
        *,
        loss: Any = "squared",
        hidden_widths: Any = "auto",
        n_points: int | str = "auto",
        projection: int | str | None = "auto",
        scaling: str | None = "auto",
        outputs: str = "auto",
        optimizer: Any = "gauss_newton",
        alpha: Any = "auto",
        batch_size: int | str = "auto",
        max_epochs: int | str = "auto",
        dropout: float | str = "auto",
        average: bool = True,
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        checkpoint: Any = None,
        memory_limit: int | None = None,
        random_state: Any = None,
        dtype: str = "float32",
        backend: str | Backend | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. The first call fixes the scaling of X and y."""
        return self._fit(X, y, sample_weight, incremental=True)

    def _start_targets(self, y: Any, n_rows: int, backend: Backend, processes: Processes, **declared: Any) -> None:
        targets, self._flat = read_real_targets(y, n_rows, backend)
        self._output_dtype = "float32" if float_dtype(targets) == self.dtype == "float32" else "float64"
        weights = checked_weights(declared["sample_weight"], n_rows, backend)
        robust = isinstance(self._loss(), Huber)
        self.output_offset_, self.output_scale_ = target_scale(targets, weights, backend, processes, robust=robust)

    def _dataset(self, X: Array, y: Any, weights: Array | None, backend: Backend, processes: Processes) -> Dataset:
        targets, _ = read_real_targets(y, X.shape[0], backend)
        if targets.shape[1] != len(self.output_scale_):
            raise ValueError(f"y has {targets.shape[1]} columns, and the model has {len(self.output_scale_)} targets.")
        offset, scale = (backend.asarray(array, "float64") for array in (self.output_offset_, self.output_scale_))
        return Dataset(X, targets, weights, lambda rows: (backend.asarray(rows, "float64") - offset) / scale)

    def _calibrate(self, search: Search, chosen: Candidate) -> None:
        self._uncertainty = None
        if search.validation:
            cascade, backend, generator = chosen.result.cascade, search.backend, np.random.default_rng(search.seed)
            anchors, _ = search.training.sample(anchor_count(cascade.copies), backend, search.processes, generator)
            X, y = search.validation.sample(CALIBRATION_ROWS, backend, search.processes, generator)
            anchors, X = (chosen.scaling.apply(rows, backend, cascade.dtype) for rows in (anchors, X))
            self._uncertainty = Uncertainty.fit(cascade, anchors, X, search.validation.encode(y))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions shaped like y, and if `return_std`, each one's standard deviation, noise included.

        The deviation is a linearised Laplace approximation on a subset of the training rows,
        calibrated on the validation rows.
        """
        data, restore = self._read(X)
        predictions = restore(self._shaped(self._evaluate(data)))
        if not return_std:
            return predictions
        cascade, uncertainty, backend = self.cascade_, self._uncertainty, self.cascade_.backend
        if uncertainty is None:
            raise ValueError(
                "return_std is calibrated on held-out rows, and this model had none. "
                "Use fit on 50 or more rows, or give it validation=(X, y)."
            )
        uncertainty.prepare(cascade)
        scale, dtype = backend.asarray(self.output_scale_, "float64"), self._result_dtype(self._cascade_for(data))

        def deviation(_: slice, rows: Array) -> Array:
            return backend.asarray(uncertainty.deviation(cascade, backend.asarray(rows, cascade.dtype)) * scale, dtype)

        return predictions, restore(self._shaped(self._over_chunks(data, deviation, width=4)))
