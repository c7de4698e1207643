"""What the classifier and the regressor share: reading a call's arguments into a task, and fitting it."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..backends import Backend
from ..backends.placement import on_host
from ..data.dataset import Dataset, Given
from ..data.grouping import row_keys
from ..data.hashes import group_hashes
from ..data.inputs import choose_backend, read_weights, require_targets, rows_with_weight
from ..data.targets import Targets
from ..features.columns import learn_columns, open_table
from ..learners.config import Config
from ..learners.task import Task
from ..training.processes import ALONE, Processes
from .default_fit import fit_by_selection
from .fit import Fit, FitInterrupted
from .fitted import FittedModel
from .freezing import filled, frozen
from .importances import importances, renewed_importances
from .incremental.partial_fit import fit_one_pass
from .incremental.warm_start import fit_further, has_earlier_rows
from .one_cascade import fit_one_cascade

_MOST_FAILED_RUNS = 1000


class CascadeEstimator(FittedModel, ABC):
    """A model whose every setting is chosen automatically unless it is given."""

    warm_start: bool
    #: The names that `loss` may be, with the default first.
    _losses: tuple[str, ...]

    @property
    def settings_(self) -> dict[str, Any]:
        """What each "auto" became."""
        return self._fit.settings

    @property
    def history_(self) -> list[dict[str, float]]:
        """The history of a cascade that the fit trained, as `Result.history`. It is empty if it needed none."""
        return self._fit.history

    @property
    def n_iter_(self) -> int:
        """The number of epochs in `history_`."""
        return len(self._fit.history)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the change in the outputs when it is taken from another row. They sum to 1."""
        if self._fit.importances is None:
            raise AttributeError("This model was saved without feature importances: fit it again to get them.")
        return self._fit.importances

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _new_targets(self, config: Config, given: Given, **extra: Any) -> tuple[Targets, Dataset]:
        """Learn what the targets are, their classes or their scale, and read the rows with them."""

    @abstractmethod
    def _known_targets(self, config: Config) -> Targets:
        """The targets of the fitted model."""

    def _unknown_targets(self, y: Any, n_rows: int, backend: Backend, used: np.ndarray | None) -> np.ndarray | None:
        """A mask (r, s) of the targets that are unknown in the `used` rows, if any are."""
        return None

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        validation: Any = None,
        processes: Processes = ALONE,
    ) -> Self:
        """Fit the model. If that fails the estimator is as it was, and after Ctrl-C it is the best model so far.

        Args:
            X: Features (rows, n): an array of any backend, which may be memory-mapped and hold NaN, or a pandas,
                polars or pyarrow table, which may also hold text, categories, dates and durations.
            y: The targets.
            sample_weight: (rows,). Rows of weight 0 are left out, whatever they hold.
            groups: A label for each row, such as its patient or site. A group is held out whole or not at all.
            validation: (X, y) or (X, y, sample_weight) to validate on, instead of rows held out of X.
            processes: A `polyharm.distributed.Processes`, when each of several has its own rows.
        """
        return self._fit_with(X, y, sample_weight, groups, validation, processes, gradients=None)

    def _fit_with(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, validation: Any, processes: Processes, gradients: Any
    ) -> Self:
        if groups is not None and validation is not None:
            raise ValueError("groups says how to hold rows out of X, and validation replaces those: give only one.")
        earlier = vars(self).get("fit_") if self.warm_start else None
        with self._backend_for(X, earlier).scope(own_threads=True):
            read = partial(self._task, X, y, sample_weight, processes=processes, incremental=False, groups=groups)
            task = read(earlier)
            # A blend is fitted anew when it is given its rows again, with more or not.
            if earlier and earlier.progress and _is_blend(earlier, task) and has_earlier_rows(task, earlier):
                task, earlier = read(None), None
            task = frozen(task, earlier, partial(self._validation_rows, validation), gradients)
            try:
                if earlier:
                    fit = fit_further(task, earlier)
                else:
                    fit = fit_one_cascade(task) if task.config.wants_plain_cascade else fit_by_selection(task)
            except FitInterrupted as interruption:
                self.fit_ = _finished(interruption.fit, task, earlier)
                raise
            self.fit_ = _finished(fit, task, earlier)
        return self

    def _one_pass(self, X: Any, y: Any, sample_weight: Any, **extra: Any) -> Self:
        earlier = vars(self).get("fit_")
        with self._backend_for(X, earlier).scope(own_threads=True):
            task = self._task(X, y, sample_weight, earlier, ALONE, incremental=True, **extra)
            task, failed_runs = filled(task, earlier), _failed_runs(task, earlier)
            try:
                fit = fit_one_pass(task, earlier)
            except FitInterrupted as interruption:
                before = earlier.importances if earlier else None
                self.fit_ = replace(interruption.fit, importances=before, failed_runs=failed_runs)
                raise
            renewed = renewed_importances(fit, earlier, task.data, task.config.seed)
            self.fit_ = replace(fit, importances=renewed, failed_runs=failed_runs)
        return self

    def _backend_for(self, X: Any, earlier: Fit | None) -> Backend:
        return earlier.predictor.backend if earlier else choose_backend(self.backend, X)

    def _task(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        earlier: Fit | None,
        processes: Processes,
        *,
        incremental: bool,
        groups: Any = None,
        **extra: Any,
    ) -> Task:
        config = Config.of(self.__dict__, self._losses)
        config = replace(config, seed=processes.gather(config.seed)[0])
        require_targets(self, y)
        backend = self._backend_for(X, earlier)
        table = open_table(X, backend)
        weights = read_weights(sample_weight, table.n_rows, backend)
        used = rows_with_weight(weights)
        unknown, failed = self._unknown_targets(y, table.n_rows, backend, used), None
        if unknown is not None:
            failed = unknown.all(axis=1)
            used = _without(used, failed)
        if earlier:
            columns, rows = earlier.predictor.columns, self._read(table.using(used)).rows
        else:
            columns, (rows, _) = learn_columns(table.using(used), backend, processes, more_to_come=incremental)
        given = Given(columns.matrix(rows, used), y, weights, backend, processes, used)
        if earlier:
            targets = self._known_targets(config)
            data = targets.dataset(given)
        else:
            targets, data = self._new_targets(config, given, **extra)
        _require_meaningful_loss(targets, data)
        labels = None if groups is None else group_hashes(groups, rows.shape[0], used)
        seed = earlier.progress.split_seed if earlier and earlier.progress else config.seed
        keys = row_keys(data, columns.used_part(rows), labels, seed)
        return Task(config, columns, targets, data, keys, failed=failed)

    def _validation_rows(self, validation: Any, task: Task) -> Dataset | None:
        if validation is None:
            return None
        if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
            raise ValueError("validation must be (X, y) or (X, y, sample_weight).")
        X, y, sample_weight = (*validation, None)[:3]
        table = open_table(X, task.backend)
        weights = read_weights(sample_weight, table.n_rows, task.backend)
        used = rows_with_weight(weights)
        unknown = self._unknown_targets(y, table.n_rows, task.backend, used)
        if unknown is not None:
            used = _without(used, unknown.any(axis=1))
        rows = task.columns.read(table.using(used), task.backend, type(self).__name__).rows
        matrix = task.columns.matrix(rows, used)
        return task.targets.dataset(Given(matrix, y, weights, task.backend, task.data.processes, used))


def _is_blend(earlier: Fit, task: Task) -> bool:
    return "blend" in earlier.settings and not task.config.wants_plain_cascade


def _without(used: np.ndarray | None, unknown: np.ndarray) -> np.ndarray:
    left = ~unknown if used is None else used & ~unknown
    if not left.any():
        raise ValueError("y has no values to use, only NaN in every row.")
    return left


def _finished(fit: Fit, task: Task, earlier: Fit | None) -> Fit:
    measured = importances(fit.predictor, task.data, task.config.seed)
    return replace(fit, importances=measured, failed_runs=_failed_runs(task, earlier))


def _failed_runs(task: Task, earlier: Fit | None) -> np.ndarray | None:
    """Where runs have failed so far, so that none is suggested there again."""
    runs = [] if earlier is None or earlier.failed_runs is None else [earlier.failed_runs]
    if task.failed is not None and task.failed.any():
        rows = replace(task.data, rows=np.flatnonzero(task.failed)[-_MOST_FAILED_RUNS:])
        matrix = on_host(rows.take(rows.X)).astype(np.float64)
        runs.append(matrix[np.isfinite(matrix).all(axis=1)])
    return np.concat(runs)[-_MOST_FAILED_RUNS:] if runs else None


def _require_meaningful_loss(targets: Targets, data: Dataset) -> None:
    """Raise if the loss can't mean anything for the encoded targets, as a hinge can't for real numbers."""
    for piece in data.pieces(data.y, width=targets.output_map.n_outputs):
        targets.loss.check_targets(data.backend.xp, data.encode(piece))
