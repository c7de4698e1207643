"""Trains a cascade to add to terms that stay fixed, under any loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...backends import Array
from ...data.dataset import Dataset
from ...data.encoders import unchanged
from ...data.splits import Folds
from ...terms.term import Term, summed
from ...training.losses import Loss, LossTerms
from .small_logits import with_outputs_times
from .trained import Trained

_SHARES = np.linspace(0, 1, 11) ** 2


@dataclass(frozen=True)
class OnTop(Loss):
    """A loss of the outputs plus a fixed model's. Its targets (r, 2s) are the true ones, and then that model's sums."""

    loss: Loss

    def evaluate(self, xp: Any, outputs: Array, targets: Array) -> LossTerms:
        s = targets.shape[1] // 2
        # Zeros that are shaped like these targets stand for a cascade that adds nothing.
        return self.loss.evaluate(xp, outputs[:, :s] + targets[:, s:], targets[:, :s])


def with_fixed_sums(data: Dataset, fixed: Sequence[Term], dtype: str) -> Dataset:
    """The rows with the targets that `OnTop` takes."""
    backend, everything = data.backend, replace(data, rows=None)
    width = max(data.X.shape[1], 1024)
    pairs = zip(everything.pieces(data.X, width), everything.pieces(data.y, width), strict=True)
    parts = [[backend.asarray(data.encode(y), dtype), summed(fixed, X, dtype)] for X, y in pairs]
    return replace(data, y=backend.xp.concat([backend.xp.concat(part, axis=1) for part in parts]), encode=unchanged)


def shrunk(trained: Trained, fixed: Sequence[Term], folds: Folds) -> Trained:
    """The run, with as much of its cascade as the held-out rows bear out. Few rows bear out little."""
    term = trained.term
    base = folds.predictions(lambda _, rows: summed(fixed, rows, "float64"))
    change = folds.predictions(lambda _, rows: term.outputs(rows, term.dtype))
    by_row = [trained.loss.evaluate(np, base + share * change, folds.targets).value.sum(axis=1) for share in _SHARES]
    losses = np.array(by_row) @ folds.weights
    losses += max(0.0, -2 * losses.min()) + 1e-300  # a user's loss may be negative
    likelihoods = (losses.min() / losses) ** (folds.n_held / 2)
    share = folds.agreed(float(np.average(_SHARES, weights=likelihoods)))
    return replace(trained, result=with_outputs_times(trained.result, share))
