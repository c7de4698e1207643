"""Checks of a cascade's derivatives and of a step's optimality, for your own property tests.

Each raises AssertionError if the property fails. They take any backend, and are meant for small models.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .backends.placement import on_host
from .model import Cascade
from .training import GaussNewton
from .training.gauss_newton import DEFAULT_TOLERANCE
from .training.losses import Squared
from .training.step.batch import Batch, Pass

#: The relative error allowed between two ways to compute the same thing, for each dtype.
TOLERANCE = {"float32": 2e-3, "float64": 1e-7}
# Second derivatives are unbounded at a constellation's points, which limits finite differences there.
_DIFFERENCE_TOLERANCE = {"float32": 2e-3, "float64": 1e-4}
_STEP = 1e-5


def _host(array: Any) -> np.ndarray:
    return np.asarray(on_host(array), dtype=np.float64)


def assert_close(actual: Any, expected: Any, tolerance: float, what: str = "The arrays", *, floor: float = 0.0) -> None:
    """Assert equal shapes, and ‖actual − expected‖ ≤ tolerance × max(‖expected‖, floor)."""
    actual, expected = _host(actual), _host(expected)
    if actual.shape != expected.shape:
        raise AssertionError(f"{what} have shapes {actual.shape} and {expected.shape}.")
    error, size = np.linalg.norm(actual - expected), max(float(np.linalg.norm(expected)), floor)
    if not error <= tolerance * size:
        raise AssertionError(f"{what} differ by {error:.3g} in a norm of {size:.3g}; the tolerance is {tolerance:.3g}.")


def _rounded(cascade: Cascade, X: Any) -> np.ndarray:
    return _host(_host(X).astype(cascade.dtype))


def _flat_values(cascade: Cascade) -> np.ndarray:
    return np.concat([_host(values).ravel() for values in cascade.values])


def _central_difference(function: Callable[[float], Any]) -> np.ndarray:
    return (_host(function(_STEP)) - _host(function(-_STEP))) / (2 * _STEP)


def value_jacobian(cascade: Cascade, X: Any) -> np.ndarray:
    """The explicit J (19), of shape (r, s, parameters), by the flattened ``cascade.values``."""
    backend, s = cascade.backend, cascade.widths[-1]
    columns = []
    with backend.scope():
        inputs = backend.asarray(_host(X), cascade.dtype)
        for output in np.eye(s):
            seed = backend.asarray(np.tile(output, (inputs.shape[0], 1)), cascade.dtype)
            blocks = Pass(cascade, Batch(inputs, None)).linearise(seed).blocks
            rows = []
            for block in blocks:
                parts = []
                for package, (h, g) in zip(cascade.packages, block, strict=True):
                    basis, sensitivity = _host(package.expansion.to_paper(h.mT)), _host(g.mT)
                    product = basis[..., :, None] * sensitivity[..., None, :]
                    parts.append(product.swapaxes(0, 1).reshape(product.shape[1], -1))
                rows.append(np.concat(parts, axis=1))
            columns.append(np.concat(rows))
    return np.stack(columns, axis=1)


def check_input_derivatives(cascade: Cascade, X: Any, *, tolerance: float | None = None, seed: int = 0) -> None:
    """`jacobian` matches float64 finite differences at the rows of X, and `vjp` matches `jacobian`."""
    tolerance, X = tolerance or _DIFFERENCE_TOLERANCE[cascade.dtype], _rounded(cascade, X)
    exact, jacobian = cascade.astype("float64"), _host(cascade.jacobian(X))
    differences = [(exact(X + step) - exact(X - step)) / (2 * _STEP) for step in _STEP * np.eye(X.shape[1])]
    floor = 0.1 * float(np.linalg.norm(_host(exact(X))))
    assert_close(jacobian, np.stack(differences, axis=-1), tolerance, "jacobian and finite differences", floor=floor)
    outputs, pullback = cascade.vjp(X)
    cotangent = np.random.default_rng(seed).standard_normal(outputs.shape)
    expected = np.einsum("rs,rsn->rn", cotangent, jacobian)
    assert_close(pullback(cotangent), expected, tolerance, "vjp and jacobian", floor=float(np.linalg.norm(jacobian)))


def check_value_derivatives(cascade: Cascade, X: Any, *, tolerance: float | None = None, seed: int = 0) -> None:
    """J matches float64 finite differences along a random change of each package's values."""
    tolerance, X = tolerance or _DIFFERENCE_TOLERANCE[cascade.dtype], _rounded(cascade, X)
    exact, jacobian, generator = (cascade.astype("float64"), value_jacobian(cascade, X), np.random.default_rng(seed))
    values = [_host(array) for array in exact.values]
    for position in range(len(values)):
        changes = [generator.standard_normal(y.shape) * (i == position) for i, y in enumerate(values)]

        def moved(h: float, changes: list[np.ndarray] = changes) -> Any:
            return exact.with_values([y + h * change for y, change in zip(values, changes, strict=True)])(X)

        analytic = jacobian @ np.concat([change.ravel() for change in changes])
        what = f"J and finite differences by package {position}"
        assert_close(analytic, _central_difference(moved), tolerance, what, floor=0.1 * float(np.linalg.norm(jacobian)))


def check_optimality(
    cascade: Cascade, X: Any, T: Any, optimizer: GaussNewton, *, tolerance: float | None = None
) -> None:
    """A squared-loss step meets the Lagrangian conditions (21), (24), (25), and equals the explicit solution."""
    if optimizer.loss != Squared() or optimizer.sample < 1:
        raise ValueError("The paper's conditions are for loss='squared' on all rows.")
    solved_to = optimizer.tol or DEFAULT_TOLERANCE[cascade.dtype]
    tolerance = tolerance or max(TOLERANCE[cascade.dtype], 20 * solved_to)
    X = _rounded(cascade, X)
    stepped, report = optimizer.step(cascade, X, _host(T))
    before = _flat_values(cascade)
    change, beta = _flat_values(stepped) - before, _host(report.multipliers)
    jacobian, outputs = value_jacobian(cascade, X), _host(cascade(X))
    wanted = _host(T).reshape(outputs.shape) - outputs
    alpha = np.broadcast_to(_host(report.alpha), beta.shape)
    if cascade.outputs == "shared":
        # Each row has one equation, about the direction over outputs that its multipliers lie along.
        length = np.linalg.norm(beta, axis=1, keepdims=True)
        direction = beta / np.where(length > 0, length, 1)
        jacobian, wanted = np.einsum("rs,rsp->rp", direction, jacobian), np.sum(direction * wanted, axis=1)
        beta, alpha = length, alpha[:, 0]
    jacobian, wanted, beta, alpha = (jacobian.reshape(-1, len(change)), wanted.ravel(), beta.ravel(), alpha.ravel())

    # ΔY is read from rounded values, and ΔL from rounded outputs.
    rounding = 10 * float(np.finfo(cascade.dtype).eps) / tolerance * float(np.linalg.norm(before))
    assert_close(change, jacobian.T @ beta / 2, tolerance, "ΔY and Jᵀβ/2 (25)", floor=rounding)
    error = alpha * beta / 2  # (24)
    floor = rounding * float(np.linalg.norm(jacobian, 2))
    assert_close(jacobian @ change + error, wanted, tolerance, "J ΔY + e and ΔL (21)", floor=floor)
    explicit = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + np.diag(alpha), wanted)
    # A residual ρ moves ΔY by at most ρ / 2√α.
    floor = max(rounding, float(np.linalg.norm(wanted / np.sqrt(alpha))) / 20)
    assert_close(change, explicit, tolerance, "ΔY and the explicit solution", floor=floor)
