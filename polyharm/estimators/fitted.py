"""What every fitted estimator can do: evaluate, differentiate, move and be pickled."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._checks import count, generator_of
from ..backends import Array, Backend
from ..backends.placement import admit, require_finite
from ..features.columns import Matrix
from ..features.scaling import Scaling
from ..model import Cascade
from ..predictor import joint
from ..predictor.predictor import Predictor
from ..records.migrations import FORMAT_VERSION, migrate_pickle
from ..terms.terms import CascadeTerm
from .fit import Fit


class FittedModel(BaseEstimator):
    """A shell around one immutable `Fit`. Its outputs are a regressor's predictions or a classifier's logits.

    A fit sets `fit_` once, at its end, so one that fails leaves the estimator as it was.
    """

    backend: Any
    fit_: Fit

    def __sklearn_is_fitted__(self) -> bool:
        return "fit_" in vars(self)

    @property
    def _fit(self) -> Fit:
        if "fit_" not in vars(self):
            check_is_fitted(self)  # its error is an AttributeError too, so hasattr works
        return self.fit_

    @property
    def predictor_(self) -> Predictor:
        """The fitted value, which does the predicting."""
        return self._fit.predictor

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return self.predictor_.columns.count

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, if they had any."""
        names = self.predictor_.columns.names
        if names is None:
            raise AttributeError("This model was fitted to columns without names.")
        return names

    @property
    def feature_kinds_(self) -> list[str]:
        """What each column is read as: "number", "code", "boolean", "date", "duration", "category" or "unused"."""
        columns = self.predictor_.columns
        return [columns.kind_of(position) for position in range(columns.count)]

    @property
    def held_out_error_(self) -> float | np.ndarray:
        """The RMSE of each output on rows that it wasn't fitted to, in y's units: (s,), or a number for a flat y."""
        errors = self._held_out_errors()
        return float(errors[0]) if self.predictor_.output_map.flat else np.array(errors)

    def _held_out_errors(self) -> np.ndarray:
        if "held_out_error" not in self._fit.settings:
            raise AttributeError("This model has no held_out_error_: its fit held no rows out.")
        return self._fit.settings["held_out_error"]

    @property
    def _first_cascade_term(self) -> CascadeTerm:
        terms = self.predictor_.cascade_terms
        if not terms:
            raise AttributeError("This model has no cascade: see predictor_.terms.")
        return terms[0]

    @property
    def cascade_(self) -> Cascade:
        """The predictor's first cascade. Its inputs are those that `scaling_` gives."""
        return self._first_cascade_term.function

    @property
    def scaling_(self) -> Scaling:
        """The map from the encoded columns to the inputs of `cascade_`."""
        return self._first_cascade_term.scaling

    def _read(self, X: Any) -> Matrix:
        predictor = self.predictor_
        return predictor.columns.read(X, predictor.backend, type(self).__name__)

    def _answer(self, X: Any, method: Callable[[Predictor, Array], Array]) -> Array:
        """A predictor's result (r, s, ...) for X, shaped like y and of X's kind."""
        rows, restore = self._read(X)
        predictor, memory_limit = self.fit_.predictor, getattr(self, "memory_limit", None)
        if memory_limit is not None:
            predictor = predictor.within(memory_limit)
        return restore(predictor.output_map.shaped(method(predictor, rows)))

    def _predictions(self, X: Any, return_std: bool, return_cov: bool) -> Any:
        """A regressor's answer to `predict`."""
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both: the covariance's diagonal is the variance.")
        rows = self._read(X)
        if return_cov:
            by_output = self._answer(rows, joint.covariances)  # first, since it may refuse
            return self._answer(rows, Predictor.outputs), by_output.mT
        predictions = self._answer(rows, Predictor.outputs)
        if return_std:
            return predictions, self._answer(rows, Predictor.deviations)
        return predictions

    def _draws(self, X: Any, n_samples: int, random_state: Any) -> Array:
        """A regressor's answer to `sample_y`."""
        n_samples, generator = count("n_samples", n_samples), generator_of(random_state)
        return self._answer(X, lambda predictor, rows: joint.draws(predictor, rows, n_samples, generator))

    def jacobian(self, X: Any) -> Array:
        """Derivatives by X, in the user's units: (r, s, n), or (r, n) where the outputs are (r,).

        They are of a regressor's `predict`, and of a classifier's `decision_function`. By a duration they are per
        second. By a gap, a category, a boolean or a date there is none, and the entry is NaN.
        """
        return self._answer(X, Predictor.jacobian)

    def hessian(self, X: Any) -> Array:
        """Second derivatives by X, in the user's units: (r, s, n, n), or (r, n, n) where the outputs are (r,)."""
        return self._answer(X, Predictor.hessian)

    def vjp(self, X: Any) -> tuple[Array, Callable[[Any], Array]]:
        """The outputs, and a function from a gradient by them to the gradient (r, n) by X."""
        rows, restore = self._read(X)
        predictor = self.predictor_
        outputs, through_predictor = predictor.vjp(rows)

        def pullback(cotangent: Any) -> Array:
            cotangent, _ = admit(cotangent, predictor.backend, "cotangent")
            matrix = cotangent[:, None] if cotangent.ndim == 1 else cotangent
            if tuple(matrix.shape) != tuple(outputs.shape):
                raise ValueError(f"cotangent has shape {tuple(cotangent.shape)}: give the shape of the outputs.")
            require_finite(matrix, "cotangent")
            return restore(through_predictor(matrix))

        return restore(predictor.output_map.shaped(outputs)), pullback

    def as_function(self, output: str = "prediction") -> Callable[[Array], Array]:
        """The model as a pure function of rows (r, n) on its backend, which `jax.jit` and `torch.compile` can trace.

        It doesn't check values, cut rows into chunks or synchronise a GPU. NaN is a gap, and a category is given
        as its level's number: see `as_rows`. Making it takes some time, so keep it.

        Args:
            output: "prediction" for what `predict` gives, or a classifier's `decision_function`. Or "jacobian", or
                "deviation".
        """
        return self.predictor_.function(output)

    def as_rows(self, X: Any) -> Array:
        """A table as the numbers (r, n) that `as_function` and an exported model take, on the model's backend.

        A category becomes its level's number, a date its seconds, and a gap or an unknown level NaN.
        """
        return self.predictor_.evaluator.placed(self._read(X).rows)

    def to(self, backend: str | Backend) -> Self:
        """A copy of this estimator on another backend."""
        moved = copy.copy(self)
        moved.backend = backend
        if self.__sklearn_is_fitted__():
            moved.fit_ = self.fit_.to(backend)
        return moved

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))  # the fit is immutable, so it needs no trip through its record
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        fit = state.pop("fit_", None)
        if fit is not None:
            state["$fit"] = {"version": FORMAT_VERSION, "backend": fit.predictor.backend, "record": fit.record()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = _default_parameters(type(self)) | migrate_pickle(state)  # an old pickle lacks the newer parameters
        stored = state.pop("$fit", None)
        self.__dict__.update(state)
        if stored is not None:
            self.fit_ = Fit.from_record(stored["record"], stored["backend"])


def _default_parameters(estimator_class: type) -> dict[str, Any]:
    """The constructor's defaults, and those of its bases, which a user's subclass may not repeat."""
    defaults = {}
    for base in reversed(estimator_class.__mro__):
        for name, parameter in inspect.signature(base.__init__).parameters.items():  # type: ignore[misc]
            if parameter.default is not parameter.empty:
                defaults[name] = parameter.default
    return defaults
