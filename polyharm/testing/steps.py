"""A cascade's derivatives by its values, and the optimality of a step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..model import Cascade
from ..training import GaussNewton, State
from ..training.losses import Squared
from ..training.schedules import AdaptiveAlpha, RelativeAlpha, ScheduledAlpha
from ..training.step.batch import Batch, Pass
from ..training.step.block import Block
from .closeness import DIFFERENCE_TOLERANCE, TOLERANCE, assert_close, norm, widened

_STEP = 1e-5
_MOST_TRIES = 50


def _rounded(cascade: Cascade, X: Any) -> np.ndarray:
    return widened(widened(X).astype(cascade.dtype))


def _flat_values(cascade: Cascade) -> np.ndarray:
    return np.concat([widened(values).ravel() for values in cascade.values])


def _central_difference(function: Callable[[float], Any]) -> np.ndarray:
    return (widened(function(_STEP)) - widened(function(-_STEP))) / (2 * _STEP)


def value_jacobian(cascade: Cascade, X: Any) -> np.ndarray:
    """The explicit J (19), of shape (r, s, parameters), by the flattened ``cascade.values``."""
    backend, s = cascade.backend, cascade.widths[-1]
    columns = []
    with backend.scope():
        inputs = backend.asarray(widened(X), cascade.dtype)
        for output in np.eye(s):
            seed = backend.asarray(np.tile(output, (inputs.shape[0], 1)), cascade.dtype)
            blocks = Pass(cascade, Batch(inputs, None)).linearise(seed).blocks
            columns.append(np.concat([_written_out(cascade, block) for block in blocks]))
    return np.stack(columns, axis=1)


def _written_out(cascade: Cascade, block: Block) -> np.ndarray:
    """A block's rows of J, (rows, parameters), in the paper's coordinates."""
    parts = []
    for package, factors in zip(cascade.packages, block.terms[0], strict=True):
        basis = widened(package.expansion.to_paper(factors.basis.mT))
        products = basis[..., :, None] * widened(factors.sensitivity.mT)[..., None, :]  # (copies, rows, k, n_out)
        parts.append(products.swapaxes(0, 1).reshape(block.n_rows, -1))
    return np.concat(parts, axis=1)


def check_value_derivatives(cascade: Cascade, X: Any, *, tolerance: float | None = None, seed: int = 0) -> None:
    """J matches float64 finite differences along a random change of each package's values."""
    tolerance, X = tolerance or DIFFERENCE_TOLERANCE[cascade.dtype], _rounded(cascade, X)
    exact, jacobian = cascade.astype("float64"), value_jacobian(cascade, X)
    generator = np.random.default_rng(seed)
    values = [widened(array) for array in exact.values]
    for position in range(len(values)):
        changes = [generator.standard_normal(y.shape) * (i == position) for i, y in enumerate(values)]

        def moved(h: float, changes: list[np.ndarray] = changes) -> Any:
            return exact.with_values([y + h * change for y, change in zip(values, changes, strict=True)])(X)

        analytic = jacobian @ np.concat([change.ravel() for change in changes])
        what = f"J and finite differences by package {position}"
        assert_close(analytic, _central_difference(moved), tolerance, what, floor=0.1 * norm(jacobian))


def check_optimality(
    cascade: Cascade,
    X: Any,
    T: Any,
    optimizer: GaussNewton,
    *,
    tolerance: float | None = None,
    state: State | None = None,
) -> None:
    """A squared-loss step meets the Lagrangian conditions (21), (24), (25), and equals the explicit solution.

    The equations and α are worked out here, from the optimizer's settings and the explicit J.
    """
    if optimizer.loss != Squared() or optimizer.sample < 1:
        raise ValueError("The paper's conditions are for loss='squared' on all rows.")
    tolerance = tolerance or max(TOLERANCE[cascade.dtype], 20 * optimizer.tolerance(cascade.dtype))
    if getattr(optimizer.alpha, "accelerated", False):
        raise ValueError("The paper's conditions are for a straight step, not an accelerated one.")
    state, X = state or State(), _rounded(cascade, X)
    stepped, report = optimizer.step(cascade, X, widened(T), state)
    targets = widened(T).reshape(len(X), -1)

    step = _ExplicitStep(cascade, X, targets, optimizer.shared, state)
    alphas = step.alphas(optimizer.alpha)
    if isinstance(optimizer.alpha, AdaptiveAlpha):
        alphas = step.accepted_alphas(alphas, widened(report.alpha), tolerance)
    assert_close(widened(report.alpha) / alphas, np.ones(cascade.copies), tolerance, "α over the α asked for, and 1")

    jacobian, wanted, alpha = step.jacobian, step.wanted, step.for_each_equation(alphas)
    before = _flat_values(cascade)
    change = _flat_values(stepped) - before
    beta = np.einsum("res,rs->re", step.directions, widened(report.multipliers)).ravel()
    # ΔY is read from rounded values, and ΔL from rounded outputs.
    rounding = 10 * float(np.finfo(cascade.dtype).eps) / tolerance * norm(before)
    assert_close(change, jacobian.T @ beta / 2, tolerance, "ΔY and Jᵀβ/2 (25)", floor=rounding)
    error = alpha * beta / 2  # (24)
    floor = rounding * float(np.linalg.norm(jacobian, 2))
    assert_close(jacobian @ change + error, wanted, tolerance, "J ΔY + e and ΔL (21)", floor=floor)
    # A residual ρ moves ΔY by at most ρ / 2√α.
    floor = max(rounding, norm(wanted / np.sqrt(alpha)) / 20)
    assert_close(change, step.change(alphas), tolerance, "ΔY and the explicit solution", floor=floor)


class _ExplicitStep:
    """The paper's step, with J written out on the host.

    Attributes:
        directions: (r, e, s). Each of a row's e equations is about its outputs along one of these.
        jacobian: J, (r × e, parameters).
        wanted: ΔL, (r × e,).
    """

    def __init__(self, cascade: Cascade, X: np.ndarray, targets: np.ndarray, shared: str, state: State) -> None:
        self._cascade, self._X, self._targets, self._state = cascade, X, targets, state
        residuals = targets - widened(cascade(X))
        n_rows, n_outputs = residuals.shape
        if cascade.outputs == "independent" or shared == "all":
            self.directions = np.tile(np.eye(n_outputs), (n_rows, 1, 1))
        elif shared == "random":
            self.directions = np.eye(n_outputs)[state.generator().integers(n_outputs, size=(n_rows, 1))]  # (33)
        else:
            lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
            self.directions = (residuals / np.where(lengths > 0, lengths, 1))[:, None, :]
        self.jacobian = (self.directions @ value_jacobian(cascade, X)).reshape(-1, cascade.n_parameters)
        self.wanted = (self.directions @ residuals[:, :, None]).ravel()

    def for_each_equation(self, alphas: np.ndarray) -> np.ndarray:
        """The copies' α (c,), repeated to (r × e,)."""
        return np.broadcast_to(alphas, self.directions.shape[:2]).ravel()

    def change(self, alphas: np.ndarray) -> np.ndarray:
        """ΔY for the copies' α (c,)."""
        system = self.jacobian @ self.jacobian.T + np.diag(self.for_each_equation(alphas))
        return self.jacobian.T @ np.linalg.solve(system, self.wanted)

    def alphas(self, rule: Any) -> np.ndarray:
        """The α (c,) that a rule asks for, or for an `AdaptiveAlpha`, tries first."""
        state, copies = self._state, self._cascade.copies
        if isinstance(rule, ScheduledAlpha):
            return self.alphas(rule.alpha) / rule.schedule(state.step)
        if not isinstance(rule, RelativeAlpha | AdaptiveAlpha):
            return np.full(copies, rule / state.pace)
        ratios = np.array(state.ratios) if isinstance(rule, AdaptiveAlpha) and state.ratios else rule.ratio
        diagonal = np.sum(self.jacobian**2, axis=1).reshape(-1, copies)
        return ratios * diagonal.mean(axis=0) / state.pace

    def accepted_alphas(self, first: np.ndarray, reported: np.ndarray, tolerance: float) -> np.ndarray:
        """Each copy's first α, of `first` times the powers of 4, whose step lowers its loss.

        Where a step leaves the loss within `tolerance`, rounding decides, and the `reported` α is followed.
        """
        alphas, before = first, self._losses(np.zeros(self._cascade.n_parameters))
        for _ in range(_MOST_TRIES):
            gain = 1 - self._losses(self.change(alphas)) / before
            rejected = np.where(np.abs(gain) <= tolerance, reported > 2 * alphas, ~(gain > 0))
            if not rejected.any():
                break
            alphas = np.where(rejected, 4 * alphas, alphas)
        return alphas

    def _losses(self, change: np.ndarray) -> np.ndarray:
        """Each copy's loss (c,) after a change of the flattened values."""
        exact = self._cascade.astype("float64")
        values = [widened(array) for array in exact.values]
        changes = np.split(change, np.cumsum([array.size for array in values])[:-1])
        moved = exact.with_values([y + d.reshape(y.shape) for y, d in zip(values, changes, strict=True)])
        squares = (widened(moved(self._X, check_finite=False)) - self._targets) ** 2
        return squares.reshape(-1, exact.copies).sum(axis=0)
