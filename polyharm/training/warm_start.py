"""A first, cheap fit to the representatives of the data's clusters."""

from typing import Any

from ..backends import home_of
from ..model import Cascade
from .clustering import representatives
from .slopes import checked_slopes
from .step.batch import checked_arrays
from .train import train


def warm_start(
    cascade: Cascade,
    X: Any,
    T: Any,
    *,
    n_clusters: int = 1000,
    epochs: int = 3,
    seed: int = 0,
    sample_weight: Any = None,
    gradients: Any = None,
    **options: Any,
) -> Cascade:
    """Train on one row from each cluster, weighted by the cluster's weight. The other arguments are `train`'s."""
    rows, targets, row_weights = checked_arrays(cascade, X, T, sample_weight)
    slopes = checked_slopes(gradients, cascade, rows.count)
    chosen, weights = representatives(rows.data, n_clusters, seed=seed, sample_weight=row_weights)
    with cascade.backend.scope():
        X, T = (home_of(array).take_rows(array, chosen) for array in (rows.data, targets))
        slopes = None if slopes is None else slopes.of_rows(chosen)
    return train(cascade, X, T, sample_weight=weights, gradients=slopes, seed=seed, epochs=epochs, **options).cascade
