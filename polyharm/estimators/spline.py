"""A spline through scattered data, as an estimator."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score

from .._checks import one_of
from ..backends import Array, Backend, home_of
from ..backends.placement import on_host
from ..data.hashes import group_hashes
from ..data.inputs import choose_backend, read_real_targets, read_weights, require_targets
from ..data.scores import RegressorScore
from ..features.columns import Columns
from ..features.scaling import Scaling
from ..predictor.predictor import Predictor
from ..splines import Spline, fit_spline, held_out_error
from ..splines.automatic import SCIPY_KERNELS
from ..terms.output_map import OutputMap
from ..terms.terms import SplineTerm
from ..uncertainty.spline_deviation import SplineDeviation
from .fit import Fit
from .fitted import FittedModel

#: A larger miss, over the standard deviation of y, gets a warning.
_WARNED_MISS = 1e-5


class PolyharmonicSpline(RegressorScore, FittedModel):
    """A spline through scattered data, in float64: SciPy's ``RBFInterpolator``, carried on to millions of points.

    Up to 8,000 distinct points it is exact. Above that, in up to four columns, it blends small splines on
    overlapping patches. In more columns it is exact up to 15,000 points, and refuses more.

    Args:
        smoothing: At 0 the spline interpolates, taking the mean at repeated points. Above 0 it means what
            it does in SciPy. "auto" is exactly 0 unless smoothing clearly lowers the error at rows that are held out.
        kernel: "linear", "thin_plate_spline", "cubic" or "quintic", as in SciPy, or "auto" to choose among them.
        degree: Of the polynomial tail, from -1 for none. By default the least that the kernel needs; patches then
            raise it where the data is dense and smooth.
        metric: A factor for each column, applied before distances are measured, or "auto" to learn them.
            By default distances are in X's own units.
        backend: By default where device input lies, and for host input the chosen backend.
    """

    def __init__(
        self,
        smoothing: float | str = "auto",
        kernel: str = "thin_plate_spline",
        degree: int | None = None,
        metric: Any = None,
        *,
        backend: str | Backend | None = None,
    ) -> None:
        self.smoothing = smoothing
        self.kernel = kernel
        self.degree = degree
        self.metric = metric
        self.backend = backend

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to rows X (k, n), with real or complex targets (k,) or (k, s).

        Args:
            sample_weight: (k,). A row's smoothing is ``smoothing / weight``, and a row of weight 0 is left out.
            groups: A label for each row, such as its track or drill hole. Each group is held out whole, to choose the
                settings and to measure `held_out_error_`. By default they are found from where the rows lie.
        """
        one_of("kernel", self.kernel, [*(kernel.name for kernel in SCIPY_KERNELS), "auto"])
        require_targets(self, y)
        backend = choose_backend(self.backend, X)
        columns, (rows, _) = Columns.of(X, backend)
        columns.require_finite(rows)
        values, flat, is_complex = _read_values(y, rows.shape[0], backend)
        points, weights = on_host(rows), on_host(read_weights(sample_weight, rows.shape[0], backend))
        kept = None
        if weights is not None:
            if not weights.any():
                raise ValueError("sample_weight is zero for every row: give at least one a weight.")
            kept = weights > 1e-100 * weights.max()
            points, values, weights = points[kept], values[kept], weights[kept]
        if groups is not None:
            groups = _read_groups(groups, rows.shape[0], kept)
        if self.degree is None and not is_complex:
            _refuse_flat_warp(points, values)

        settings = {"kernel": self.kernel, "degree": self.degree, "smoothing": self.smoothing, "metric": self.metric}
        spline, smoothing, trial = fit_spline(
            points, values, weights=weights, groups=groups, backend=backend, **settings
        )
        _warn_of_miss(spline)

        term = SplineTerm(Scaling.linear(np.zeros(columns.count), np.ones(columns.count)), spline)
        unchanged = OutputMap(np.ones(spline.n_outputs), np.zeros(spline.n_outputs), flat, "float64")
        predictor = Predictor(columns, (term,), unchanged, SplineDeviation())
        chosen = {"smoothing": smoothing, "kernel": spline.kernel.name, "degree": spline.degree}
        if trial is not None:
            chosen["held_out_error"] = _by_output(held_out_error(spline, smoothing, trial), is_complex)
        self.fit_ = Fit(predictor, chosen | {"metric": spline.metric, "complex": is_complex})
        return self

    def _setting(self, name: str) -> Any:
        if name not in self._fit.settings:
            raise AttributeError(f"This spline was fitted by release 0.2.0, which had no {name}.")
        return self._fit.settings[name]

    @property
    def smoothing_(self) -> float:
        """The smoothing used."""
        return self._setting("smoothing")

    @property
    def kernel_(self) -> str:
        """The kernel used."""
        return self._setting("kernel")

    @property
    def degree_(self) -> int:
        """The degree of the tail. Patches may have a higher one."""
        return self._setting("degree")

    @property
    def metric_(self) -> np.ndarray:
        """The factor used for each column."""
        return self._setting("metric").copy()

    def _held_out_errors(self) -> np.ndarray:
        term = self.predictor_.terms[0]
        if "held_out_error" in self._fit.settings or not isinstance(term, SplineTerm):
            return super()._held_out_errors()
        # A fit that has no smoothing to choose holds no rows out, and so stays quick.
        return _by_output(held_out_error(term.function, self.smoothing_, None), self._is_complex)

    @property
    def _is_complex(self) -> bool:
        return self._fit.settings.get("complex", False)

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """Predictions shaped like y, and on request the spread of new observations about them.

        That includes the noise of a row of mean weight. For complex y it is real: that of the distance.

        Args:
            return_std: Also give each prediction's standard deviation.
            return_cov: Also give the covariance between the rows: (r, r) for a flat y, and otherwise (r, r, s).
        """
        answer = self._predictions(X, return_std, return_cov)
        if not self._is_complex or not (return_std or return_cov):
            return answer
        predictions, parts = answer
        with home_of(parts).scope():
            xp = home_of(parts).xp
            return predictions, xp.abs(parts) if return_std else xp.real(parts) + xp.imag(parts)

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draws of y, noise included: (r, n_samples) for a flat y, and otherwise (r, s, n_samples).

        Each is joint across the rows, of which there may be 4,000, and across the outputs.
        """
        return self._draws(X, n_samples, random_state)

    def _answer(self, X: Any, method: Callable[[Predictor, Array], Array]) -> Array:
        def answer(predictor: Predictor, rows: Array) -> Array:
            results = method(predictor, rows)
            return _joined_parts(results, predictor.backend) if self._is_complex else results

        return super()._answer(X, answer)

    def as_function(self, output: str = "prediction") -> Callable[[Array], Array]:
        """The spline as a pure function of rows on its backend, as for the other estimators. It must be real."""
        if self._is_complex:
            raise ValueError("as_function needs real outputs: fit the real and imaginary parts as columns.")
        return super().as_function(output)

    def vjp(self, X: Any) -> tuple[Array, Callable[[Any], Array]]:
        """The outputs, and a function from a gradient by them to the gradient (r, n) by X. They must be real."""
        if self._is_complex:
            raise ValueError("vjp needs real outputs: use jacobian, or fit the real and imaginary parts as columns.")
        return super().vjp(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets. Complex errors count by their modulus."""
        if not self._is_complex:
            return super().score(X, y, sample_weight)
        predicted = on_host(self.predict(X))
        truth = np.asarray(on_host(y), dtype=complex)
        if truth.shape != predicted.shape:
            raise ValueError(f"y has shape {truth.shape}, and the predictions {predicted.shape}.")
        targets = zip(*(np.atleast_2d(array.T) for array in (truth, predicted)), strict=True)
        options = {"sample_weight": on_host(sample_weight), "multioutput": "variance_weighted"}
        return float(np.mean([r2_score(_parts(true), _parts(found), **options) for true, found in targets]))


def _parts(values: np.ndarray) -> np.ndarray:
    """Complex values (k,) or (k, s) -> (k, 2 s): each one's real part, then its imaginary part."""
    return np.stack([values.real, values.imag], axis=-1).reshape(len(values), -1)


def _joined_parts(parts: Array, backend: Backend) -> Array:
    """The inverse of `_parts`, for results (r, 2 s, ...) on the backend."""
    with backend.scope():
        parts = backend.xp.astype(parts, backend.xp.complex128)
        return parts[:, 0::2, ...] + 1j * parts[:, 1::2, ...]


def _read_values(y: Any, n_rows: int, backend: Backend) -> tuple[np.ndarray, bool, bool]:
    """y as a finite real matrix on the host, whether it was flat, and whether it was complex."""
    given = on_host(y)
    if not np.iscomplexobj(np.asarray(given)):
        values, flat = read_real_targets(y, n_rows, backend)
        return on_host(values), flat, False
    given = np.asanyarray(given)
    real, flat = read_real_targets(given.real, n_rows, backend)
    imaginary, _ = read_real_targets(given.imag, n_rows, backend)
    return _parts(real + 1j * imaginary), flat, True


def _by_output(errors: np.ndarray, is_complex: bool) -> np.ndarray:
    """The errors of the real columns -> those of y's, where a complex error counts by its modulus."""
    return np.hypot(errors[0::2], errors[1::2]) if is_complex else errors


def _read_groups(groups: Any, n_rows: int, kept: np.ndarray | None) -> np.ndarray:
    """A number 0, 1, ... for the label of each kept row."""
    hashes = group_hashes(groups, n_rows, kept)
    labels, numbers = np.unique(hashes if kept is None else hashes[kept], return_inverse=True)
    if len(labels) < 2:
        raise ValueError("groups has only one label, so no group can be held out: give two or more, or leave it out.")
    return numbers


def _refuse_flat_warp(points: np.ndarray, values: np.ndarray) -> None:
    """Points on a line give no trend across it. That suits a profile, but a map of space to itself would collapse."""
    if points.shape != values.shape or points.shape[1] not in (2, 3):
        return
    offsets = points - points[0]
    if np.linalg.matrix_rank(offsets / np.maximum(np.abs(offsets).max(axis=0), 1e-30), rtol=1e-10) < points.shape[1]:
        raise ValueError(
            "The points lie on a line or in a plane, so a warp through them would flatten space: add a point off it. "
            "If y is not a position, give degree=1, for a spline with no trend across the points."
        )


def _warn_of_miss(spline: Spline) -> None:
    if spline.miss > _WARNED_MISS:
        warnings.warn(
            f"float64 can't solve this spline exactly. The best fit found misses by up to {spline.miss:.2g} times "
            "the standard deviation of y. Some points are very close for the extent of the data: give smoothing, "
            "a kernel of lower order, or a metric that evens out the columns.",
            stacklevel=3,
        )
