"""A first, cheap fit to the representatives of the data's clusters."""

from typing import Any

from ..backends import home_of
from ..model import Cascade
from .clustering import representatives
from .train import train


def warm_start(
    cascade: Cascade, X: Any, T: Any, *, n_clusters: int = 1000, epochs: int = 3, seed: int = 0, **options: Any
) -> Cascade:
    """Train on one row from each cluster, weighted by its size. `options` are `train`'s."""
    rows = cascade.rows(X)
    chosen, weights = representatives(rows.data, n_clusters, seed=seed)
    with cascade.backend.scope():
        X, T = (
            home_of(array).take_rows(array, chosen) for array in (rows.data, cascade.per_output(T, rows.count, "T"))
        )
    return train(cascade, X, T, sample_weight=weights, seed=seed, epochs=epochs, **options).cascade
