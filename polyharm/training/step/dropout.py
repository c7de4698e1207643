"""Dropout on the first package's basis."""

from dataclasses import replace

import numpy as np

from ..._checks import positive
from ...backends import Array
from ...model import Cascade
from .batch import Batch

_OFFSETS = 2**16


class Dropout:
    """Zeroes a share of the basis. Masks are windows on one long mask, because drawing each is slow."""

    def __init__(self, cascade: Cascade, share: float, seed: int) -> None:
        if positive("dropout", share) >= 1:
            raise ValueError(f"dropout is {share}: give a share from 0 to below 1.")
        self._cascade, self._share, self._seed = cascade, share, seed
        self._mask: Array | None = None

    def apply(self, batch: Batch, generator: np.random.Generator) -> Batch:
        """The batch with a thinned basis, whose kept entries are scaled up to keep its mean."""
        if batch.slopes is not None:
            raise ValueError("dropout would thin the targets' equations but not the gradients': give one or the other.")
        backend = self._cascade.backend
        basis = batch.first_basis(self._cascade, slice(0, batch.n_rows)).mT
        size = basis.shape[0] * basis.shape[1]
        if self._mask is None or self._mask.shape[0] < size + _OFFSETS:
            kept = np.random.default_rng(self._seed).random(size + _OFFSETS) >= self._share
            self._mask = backend.asarray(kept / (1 - self._share), self._cascade.dtype)
        offset = int(generator.integers(_OFFSETS))
        mask = backend.xp.reshape(self._mask[offset : offset + size], basis.shape)
        return replace(batch, inputs=None, basis=basis * mask, leftovers=None)
