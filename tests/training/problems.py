"""Small problems and cascades that the tests of training share."""

import numpy as np

import polyharm as ph

from ..cases import regression

X, T = regression(230)


def start(**options):
    return ph.Cascade.from_widths([4, 8, 8, 2], **options)


def mean_loss(cascade):
    return ((cascade(X) - T) ** 2).sum(1).mean()


def started(widths, backend="numpy", dtype="float32", **options):
    """A cascade after one step, so that no sensitivity is zero."""
    cascade = ph.Cascade.from_widths(widths, backend=backend, dtype=dtype, **options)
    return ph.GaussNewton(1.0).step(cascade, *regression(50, widths[0], widths[-1], seed=9))[0]


def targets_for(loss, T):
    one_hot = (T > 0 if T.shape[1] == 1 else T.max(axis=1, keepdims=True) == T).astype(float)
    return {"kl": one_hot, "cross_entropy": one_hot, "squared_hinge": 2 * one_hot - 1, "poisson": np.floor(T * T)}.get(
        loss, T
    )


def waves(n_rows, n_outputs=2, seed=0):
    """Rows of 3 inputs, targets, and their gradients (r, s, 3)."""
    X = np.random.default_rng(seed).uniform(-0.5, 0.5, (n_rows, 3))
    frequencies = np.random.default_rng(1).uniform(-3, 3, (n_outputs, 3))
    return X, np.sin(X @ frequencies.T), np.cos(X @ frequencies.T)[:, :, None] * frequencies
