"""Regression."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..backends import Backend
from ..backends.placement import on_host
from ..data.dataset import Dataset, Given
from ..data.inputs import require_some_values, unknown_targets
from ..data.scores import RegressorScore
from ..data.targets import RealTargets, real_dataset
from ..learners.config import DESCRIPTIONS, Config
from ..predictor.predictor import Predictor
from ..training.losses import Squared
from ..training.processes import ALONE, Processes
from .base import CascadeEstimator


class CascadeRegressor(RegressorScore, CascadeEstimator):
    __doc__ = f"""A polyharmonic cascade for one or several real targets.

    Each "auto" is chosen from the data's shape and validation scores.

    Args:
        loss: "squared", "huber", or a `Loss`, which see targets of mean 0 and spread 1. Or "poisson", for counts
            and other targets that can't be negative.
        target_transform: "auto" learns each output's warp, from straight to logarithmic, "log" fits the logarithm
            of y, and None fits y as it is. Every result is in y's own units.{DESCRIPTIONS}
    """

    _losses = ("squared", "huber", "poisson")

    def __init__(
        self,
        *,
        effort: float = 1.0,
        loss: Any = "squared",
        target_transform: str | None = "auto",
        learners: Any = "auto",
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
        validation_fraction: float | str = "auto",
        warm_start: bool = False,
        checkpoint: Any = None,
        n_jobs: int | None = None,
        memory_limit: int | None = None,
        random_state: Any = None,
        dtype: str = "auto",
        backend: str | Backend | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        gradients: Any = None,
        groups: Any = None,
        validation: Any = None,
        processes: Processes = ALONE,
    ) -> Self:
        """Fit the model. The other arguments, and what a failure or Ctrl-C leaves, are as for the classifier.

        Args:
            y: The targets, (rows,) or (rows, s). NaN is an unknown value.
            gradients: The derivatives of y by X in their own units, shaped like ``jacobian(X)``, with NaN for
                those that are unknown. A column that disagrees badly with y is named in a warning.
        """
        return self._fit_with(X, y, sample_weight, groups, validation, processes, gradients)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. The first call may have a single row."""
        return self._one_pass(X, y, sample_weight)

    def _new_targets(self, config: Config, given: Given, **extra: Any) -> tuple[RealTargets, Dataset]:
        data, flat = real_dataset(given)
        require_some_values(given.y, data.target_extremes()[0])
        takes_logarithms = config.target_transform == "log"
        targets = RealTargets.of(data, flat, config.loss or Squared(), config.dtype, takes_logarithms=takes_logarithms)
        return targets, targets.encoded(data)

    def _unknown_targets(self, y: Any, n_rows: int, backend: Backend, used: np.ndarray | None) -> np.ndarray | None:
        return unknown_targets(y, n_rows, backend, used)

    def _known_targets(self, config: Config) -> RealTargets:
        return RealTargets(config.loss or Squared(), replace(self.predictor_.output_map, basis=None, variance_map=None))

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """Predictions shaped like y, and on request their errors' size, noise included.

        Args:
            return_std: Also give each prediction's standard deviation.
            return_cov: Also give the covariance between the rows: (r, r) for a flat y, and otherwise (r, r, s).
        """
        return self._predictions(X, return_std, return_cov)

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draws of y, noise included: (r, n_samples) for a flat y, and otherwise (r, s, n_samples).

        Each is joint across the rows, of which there may be 4,000, and across the outputs.
        """
        return self._draws(X, n_samples, random_state)

    def predict_quantiles(self, X: Any, q: Any) -> Any:
        """The quantiles of y at the levels `q`, each between 0 and 1: (r, q) for a flat y, and otherwise (r, s, q).

        They have the shape of the held-out errors, so they follow skew, and they never cross.
        """
        levels = np.atleast_1d(np.asarray(on_host(q), dtype=np.float64))
        if levels.ndim != 1 or not len(levels) or not np.all((levels > 0) & (levels < 1)):
            raise ValueError(f"q is {q!r}: give a list of levels above 0 and below 1, such as [0.05, 0.95].")
        return self._answer(X, partial(Predictor.quantiles, levels=levels))
