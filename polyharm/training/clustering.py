"""k-means, for constellation points, stratified batches and representative rows."""

from typing import Any

import numpy as np

from .._checks import count
from ..backends import Array, Backend, home_of, spans
from ..backends.placement import admit, on_host, require_finite
from ..model.chunking import ELEMENT_COST
from .step.weights import checked_weights

_ROWS_PER_CLUSTER = 10
_ITERATIONS = 3


def sample_rows(n_rows: int, most: int, generator: np.random.Generator) -> np.ndarray:
    """The sorted numbers of at most `most` different rows."""
    return np.arange(n_rows) if n_rows <= most else np.sort(generator.choice(n_rows, most, replace=False))


def nearest(backend: Backend, rows: Array, centres: Array) -> Array:
    """The number of the nearest centre for each row. Both should be centred, or the distances cancel."""
    xp = backend.xp
    half_norms = 0.5 * xp.sum(centres * centres, axis=1)

    def chunk(span: slice) -> Array:
        closeness = rows[span, :] @ centres.mT
        closeness -= half_norms
        return xp.argmax(closeness, axis=1)

    pieces = spans(rows.shape[0], max(256, backend.chunk_elements // centres.shape[0]))
    return backend.join_rows(chunk, pieces, cost=ELEMENT_COST * pieces[0].stop * centres.shape[0])


def kmeans(backend: Backend, rows: Array, n_clusters: int, generator: np.random.Generator) -> Array:
    """At most `n_clusters` different centres of centred rows, from a few of Lloyd's iterations on a sample."""
    xp = backend.xp
    rows = backend.take_rows(rows, generator.permutation(rows.shape[0])[: _ROWS_PER_CLUSTER * n_clusters])
    centres = rows[: min(n_clusters, rows.shape[0]), :]
    for _ in range(_ITERATIONS):
        labels = backend.to_host(nearest(backend, rows, centres))
        sizes = np.bincount(labels)
        sizes = sizes[sizes > 0]  # a centre that repeats another gets no rows
        # The standard has no scatter, so each cluster's sum is a difference of running sums.
        in_order = backend.asarray(backend.take_rows(rows, np.argsort(labels, kind="stable")), "float64")
        running_sums = xp.cumulative_sum(in_order, axis=0, include_initial=True)
        at_edges = backend.take_rows(running_sums, np.r_[0, np.cumsum(sizes)])
        means = (at_edges[1:, :] - at_edges[:-1, :]) / backend.asarray(sizes[:, None], "float64")
        centres = xp.astype(means, rows.dtype)
    return centres


class _Clusters:
    """The clusters of a user's rows, which may be memory-mapped.

    Attributes:
        sampled: The numbers of the rows that the centres come from.
        sample: Those rows, centred.
        sample_weights: Their relative weights on the host, or None.
        centres: The clusters' centres, centred likewise.
    """

    sampled: np.ndarray
    sample_weights: np.ndarray | None

    def __init__(self, X: Any, n_clusters: int, seed: int | None, sample_weight: Any = None) -> None:
        self.backend = backend = home_of(X)
        self.data, _ = admit(X, backend, "X")
        if self.data.ndim != 2 or 0 in self.data.shape:
            raise ValueError(f"X has shape {tuple(self.data.shape)}: give (rows, features).")
        require_finite(self.data, "X")
        generator = np.random.default_rng(seed)
        n_clusters = count("n_clusters", n_clusters)
        self._draw_sample(_ROWS_PER_CLUSTER * n_clusters, sample_weight, generator)
        sample = backend.asarray(backend.take_rows(self.data, self.sampled), "float64")
        self._mean = backend.xp.mean(sample, axis=0)
        self.sample = self._centred(sample)
        self.centres = kmeans(backend, self.sample, n_clusters, generator)

    def _draw_sample(self, most_rows: int, sample_weight: Any, generator: np.random.Generator) -> None:
        n_rows = self.data.shape[0]
        if sample_weight is None:
            self.sampled, self.sample_weights = sample_rows(n_rows, most_rows, generator), None
            return
        weights = np.asarray(on_host(checked_weights(sample_weight, n_rows, self.backend)), dtype=np.float64)
        candidates = np.flatnonzero(weights)
        if len(candidates) == 0:
            raise ValueError("sample_weight is 0 for every row: give some row a weight above 0.")
        self.sampled = candidates[sample_rows(len(candidates), most_rows, generator)]
        self.sample_weights = weights[self.sampled] / weights[self.sampled].max()  # so that sums can't overflow

    def _centred(self, rows: Array) -> Array:
        return self.backend.asarray(self.backend.asarray(rows, "float64") - self._mean, "float32")

    def labels(self) -> np.ndarray:
        chunks = (self._centred(self.data[span, :]) for span in spans(self.data.shape[0], 2**12))
        return np.concat([self.backend.to_host(nearest(self.backend, rows, self.centres)) for rows in chunks])


def cluster_labels(X: Any, n_clusters: int, *, seed: int | None = 0) -> np.ndarray:
    """Each row's k-means cluster, for `Stratified`. Scale X first."""
    with home_of(X).scope():
        return _Clusters(X, n_clusters, seed).labels()


def representatives(
    X: Any, n_clusters: int, *, seed: int | None = 0, sample_weight: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of rows near the clusters' centres, and weights, of mean 1, that follow the clusters' sizes.

    With `sample_weight` (rows,), a cluster's size is the sum of its rows' weights, and rows of weight 0 are left out.
    """
    with home_of(X).scope():
        clusters = _Clusters(X, n_clusters, seed, sample_weight)
        backend, sample = clusters.backend, clusters.sample
        chosen = np.unique(backend.to_host(nearest(backend, clusters.centres, sample)))
        members = backend.to_host(nearest(backend, sample, backend.take_rows(sample, chosen)))
    sizes = np.bincount(members, clusters.sample_weights, minlength=len(chosen))
    return clusters.sampled[chosen], sizes / sizes.mean()
