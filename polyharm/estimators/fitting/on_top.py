"""Trains a cascade to add to terms that stay fixed, under any loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...backends import Array
from ...training.losses import Loss, LossTerms
from ..data.dataset import Dataset
from ..predictor.term import Term, summed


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
    return replace(data, y=backend.xp.concat([backend.xp.concat(part, axis=1) for part in parts]), encode=_unchanged)


def _unchanged(targets: Array) -> Array:
    return targets
