"""The course of a fit, for the classifier and the regressor."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from .._checks import one_of
from ..backends import Array, Backend, home_of
from ..backends.placement import on_host
from ..model import Cascade, Joined, Points
from ..training import Result, State
from ..training.losses import Loss, as_loss
from ..training.optimizer import Optimizer
from ..training.processes import ALONE, Processes
from ..training.schedules import RelativeAlpha
from ..training.step.batch import checked_weights
from .dataset import Dataset
from .fitted import FittedModel
from .inputs import choose_backend, read_features, require_finite_features, require_targets
from .parameters import check_parameters
from .search import Candidate, Search
from .settings import FIRST_RATIO, is_auto, loss_for, validation_rows


class CascadeEstimator(FittedModel, ABC):
    """A scaling and a cascade, with every setting chosen automatically unless it is given."""

    loss: Any
    optimizer: Any
    average: bool
    validation_fraction: float
    warm_start: bool
    checkpoint: Any
    random_state: Any
    dtype: str
    classes_: np.ndarray
    history_: list[dict[str, float]]
    settings_: dict[str, Any]
    _losses: tuple[str, ...]
    _latest: Cascade | None  # what partial_fit goes on from, while cascade_ is the average
    _steps: int
    _split_seed: int

    @abstractmethod
    def _start_targets(self, y: Any, n_rows: int, backend: Backend, processes: Processes, **declared: Any) -> None:
        """Learn what the targets are: their classes or their scale."""

    @abstractmethod
    def _dataset(self, X: Array, y: Any, weights: Array | None, backend: Backend, processes: Processes) -> Dataset:
        """Checked features with their checked targets."""

    @abstractmethod
    def _calibrate(self, search: Search, chosen: Candidate) -> None:
        """Fit what turns outputs into probabilities or intervals."""

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _loss(self) -> Loss:
        if isinstance(self.optimizer, Optimizer):
            return self.optimizer.loss
        if isinstance(self.loss, Loss):
            return self.loss
        return as_loss(loss_for(len(self.classes_)) if is_auto(one_of("loss", self.loss, self._losses)) else self.loss)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, validation: Any = None, processes: Processes = ALONE
    ) -> Self:
        """Fit the model. If that fails the estimator is as it was, and after Ctrl-C it is the best model so far.

        Args:
            X: Features (rows, n): an array of any backend, a DataFrame or a list. It may be memory-mapped.
            y: The targets.
            sample_weight: (rows,). Rows of weight 0 are left out.
            validation: (X, y) or (X, y, sample_weight) to validate on, instead of rows held out of X.
            processes: A `polyharm.distributed.Processes`, when each of several has its own rows.
        """
        return self._fit(X, y, sample_weight, validation=validation, processes=processes)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        validation: Any = None,
        processes: Processes = ALONE,
        incremental: bool = False,
        **declared: Any,
    ) -> Self:
        check_parameters(self)
        require_targets(self, y)
        fresh = not ((incremental or self.warm_start) and hasattr(self, "cascade_"))
        backend = choose_backend(self.backend, X) if fresh else self.cascade_.backend
        seed = processes.gather(self._seed())[0]
        with self._unchanged_on_failure(), backend.scope(own_threads=True):
            features, _ = read_features(self, X, backend, reset=fresh)
            if fresh:
                self._start_targets(y, features.shape[0], backend, processes, sample_weight=sample_weight, **declared)
                self._split_seed = seed
            rows = self._weighted(features, y, sample_weight, backend, processes)
            training, held_out = (rows, None) if incremental else self._split(rows, validation, backend, processes)
            search = Search(
                self,
                training,
                held_out,
                len(self.output_scale_),
                self._loss(),
                backend,
                processes,
                seed,
                incremental,
                is_classifier(self),
            )
            try:
                if fresh:
                    search.start()
                else:
                    alpha = self.settings_["alpha"]
                    average = self.cascade_ if self.average else None
                    start = Result(self._latest or self.cascade_, State(self._steps, seed), average=average)
                    search.resume(
                        self.scaling_, start, alpha.ratio if isinstance(alpha, RelativeAlpha) else FIRST_RATIO
                    )
            except KeyboardInterrupt:
                if processes.size == 1:  # calibrating would wait for the others
                    self._adopt(search, fresh)
                raise
            self._adopt(search, fresh)
        return self

    def _seed(self) -> int:
        if self.random_state is None:
            # A resumed fit must repeat the choices of the one that was killed.
            return 0 if self.checkpoint is not None else int(np.random.default_rng().integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _weighted(self, X: Array, y: Any, sample_weight: Any, backend: Backend, processes: Processes) -> Dataset:
        """The rows that have weight, with weights of mean 1."""
        require_finite_features(self, X)
        data = self._dataset(X, y, checked_weights(sample_weight, X.shape[0], backend), backend, processes)
        if data.weights is None:
            return data
        used = on_host(data.weights > 0)
        if not used.any():
            raise ValueError("Every row's weight is zero: give at least one a positive weight.")
        total = sum(processes.gather(float(home_of(data.weights).xp.sum(data.weights))))
        data = replace(data, weights=data.weights * (sum(processes.counts(int(used.sum()))) / total))
        return data if used.all() else data.subset(used)

    def _split(
        self, rows: Dataset, validation: Any, backend: Backend, processes: Processes
    ) -> tuple[Dataset, Dataset | None]:
        if validation is None:
            # A warm start holds out the same rows again, so that it has never trained on them.
            n_held = validation_rows(len(rows), self.validation_fraction, len(self.output_scale_))
            training, held_out = rows.split(n_held, np.random.default_rng(self._split_seed))
            return (training, held_out) if all(processes.counts(held_out is not None)) else (rows, None)
        if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
            raise ValueError("validation must be (X, y) or (X, y, sample_weight).")
        X, y, weights = (*validation, None)[:3]
        return rows, self._weighted(read_features(self, X, backend, reset=False)[0], y, weights, backend, processes)

    def _adopt(self, search: Search, fresh: bool) -> None:
        """Become the search's leading model."""
        if (chosen := search.leader) is None:
            return
        self._calibrate(search, chosen)
        result, scaling, cascade = chosen.result, chosen.scaling, chosen.result.cascade
        first = cascade.packages[0].constellation
        first = first.parts[1] if isinstance(first, Joined) else first
        self.settings_ = vars(search.settings) | {
            "hidden_widths": cascade.widths[1:-1],
            "outputs": cascade.outputs,
            "n_points": first.n_points if isinstance(first, Points) else 0,
            "projection": scaling.n_outputs if scaling.projects else None,
            "scaling": "ramps" if scaling.has_ramps else "robust" if scaling.squash else None,
            "alpha": getattr(chosen.optimizer, "alpha", "auto"),
            "loss": chosen.optimizer.loss,
            "sample": chosen.optimizer.sample,
        }
        earlier = [] if fresh else self.history_
        self.history_ = earlier + [record | {"epoch": len(earlier) + record["epoch"]} for record in result.history]
        self.n_iter_, self._steps = len(self.history_), result.state.step
        self._latest = result.latest if search.incremental and self.average else None
        self.scaling_, self.cascade_ = scaling, cascade
