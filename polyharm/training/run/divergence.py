"""Notices training that has blown up while staying finite."""

import math

from ...errors import DivergenceError
from ...model import Cascade
from ..data.source import Source
from ..losses import Loss
from ..step.batch import Batch, Pass

# Multiples of the reference loss. One batch may be unlucky, so only the end is judged strictly.
_ACCEPTABLE, _BAD, _HOPELESS = 1.5, 3.0, 1e3


class DivergenceWatch:
    """Compares losses with a reference: the larger of the starting cascade's and that of zero outputs.

    Attributes:
        start: The starting cascade.
        last_good: The latest cascade whose batch loss was acceptable.
    """

    def __init__(self, cascade: Cascade, loss: Loss, source: Source) -> None:
        self._loss, self._source, self._reference = loss, source, 0.0
        self.start = self.last_good = cascade
        self._accepted: Cascade | None = None
        self._take_probe()

    def _take_probe(self) -> None:
        self._probe = probe = self._source.probe()
        self._reference = max(self._reference, Pass(self.start, probe).score(self._loss)[0], self._of_zeros(probe))

    def _of_zeros(self, batch: Batch) -> float:
        backend = self.last_good.backend
        return batch.mean(backend, self._loss.evaluate(backend.xp, 0 * batch.targets, batch.targets).value)

    def observe(self, cascade: Cascade, batch: Batch, loss: float, *, eager: bool) -> None:
        """Note a cascade's loss on a batch, and raise if it is hopeless, or if `eager`, just bad."""
        limit = _BAD if eager else _HOPELESS
        if loss <= _ACCEPTABLE * self._reference:
            self.last_good = cascade
        elif loss > limit * self._reference:
            # The batch may hold an outlier that the probe lacks, which is no fault of the steps.
            self._require(cascade, limit, self._of_zeros(batch))

    def conclude(self, cascade: Cascade) -> None:
        """Raise if a cascade is clearly worse than no training at all."""
        if cascade is not self._accepted:
            self._require(cascade, _ACCEPTABLE)
            self._accepted = cascade

    def _require(self, cascade: Cascade, limit: float, least_reference: float = 0.0) -> None:
        with cascade.backend.scope(own_threads=True):
            if self._source.drifts:
                self._take_probe()
            try:
                loss = Pass(cascade, self._probe).score(self._loss)[0]
            except DivergenceError:
                loss = math.inf
        # With nothing to learn on the probe, there is no scale to judge by.
        if loss > limit * max(self._reference, least_reference) > 0 or loss == math.inf:
            raise DivergenceError(
                f"Training diverged: the loss went from {self._reference:.3g} to {loss:.3g}. Take smaller steps "
                "(raise alpha, or lower the rate), and scale the inputs and targets to a norm near 1.",
                self.last_good,
            )
