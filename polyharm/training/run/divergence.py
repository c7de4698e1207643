"""Notices training that has blown up while staying finite."""

import math

from ...errors import DivergenceError
from ...model import Cascade
from ..data.source import Source
from ..losses import Loss
from ..step.batch import Batch
from ..step.evaluation import Evaluation
from ..step.weights import column_means

# Multiples of the reference loss. One batch may be unlucky, so only the end is judged strictly.
_ACCEPTABLE, _BAD, _HOPELESS = 1.5, 3.0, 1e3

ADVICE = "Take smaller steps (raise alpha, or lower the rate), and scale the inputs and targets to a norm near 1."


class DivergenceWatch:
    """Compares losses with a reference: the larger of the starting cascade's and that of zero outputs.

    Attributes:
        start: The starting cascade.
        last_good: The latest cascade whose batch loss was acceptable.
    """

    def __init__(self, cascade: Cascade, loss: Loss, source: Source) -> None:
        self.start = self.last_good = cascade
        self._loss, self._source = loss, source
        self._reference = 0.0
        self._accepted: Cascade | None = None
        self._take_probe()

    def observe(self, cascade: Cascade, batch: Batch, loss: float, *, eager: bool) -> None:
        """Note a cascade's loss on a batch, and raise if it is hopeless, or if `eager`, just bad."""
        limit = _BAD if eager else _HOPELESS
        if loss <= _ACCEPTABLE * self._reference:
            self.last_good = cascade
        elif loss > limit * self._reference:
            # The batch may hold an outlier that the probe lacks, which is no fault of the steps.
            self._require(cascade, limit, self._loss_of_zeros(batch))

    def accept(self, cascade: Cascade) -> None:
        """Note a cascade that is known to be no worse than the start on all the rows."""
        self._accepted = self.last_good = cascade

    def conclude(self, cascade: Cascade) -> None:
        """Raise if a cascade is clearly worse than no training at all."""
        if cascade is not self._accepted:
            self._require(cascade, _ACCEPTABLE)
            self._accepted = cascade

    def has_gained(self, cascade: Cascade, share: float) -> bool:
        """Whether a cascade's loss is below the starting one's by more than a `share` of that."""
        return self._probe_loss(cascade) < (1 - share) * self._starting_loss

    def _take_probe(self) -> None:
        self._probe = self._source.probe()
        evaluation = Evaluation(self.start, self._probe, self._loss)
        evaluation.require_finite()
        self._starting_loss = evaluation.mean_loss
        self._reference = max(self._reference, self._starting_loss, self._loss_of_zeros(self._probe))

    def _loss_of_zeros(self, batch: Batch) -> float:
        backend, xp = self.start.backend, self.start.backend.xp
        terms = self._loss.evaluate(xp, xp.zeros_like(batch.targets), batch.targets).value
        slopes = batch.slopes
        slope_sums = None if slopes is None else xp.sum(slopes.weights * slopes.targets**2, axis=0)
        return float(column_means(backend, batch.processes, terms, batch.weights, slope_sums).sum())

    def _probe_loss(self, cascade: Cascade) -> float:
        with cascade.backend.scope(own_threads=True):
            if self._source.drifts:
                self._take_probe()
            loss = Evaluation(cascade, self._probe, self._loss).mean_loss
        return loss if math.isfinite(loss) else math.inf

    def _require(self, cascade: Cascade, limit: float, least_reference: float = 0.0) -> None:
        loss = self._probe_loss(cascade)
        most = limit * max(self._reference, least_reference)
        has_scale = most > 0  # with nothing to learn on the probe, there is none to judge by
        if loss == math.inf or (has_scale and loss > most):
            message = f"Training diverged: the loss went from {self._reference:.3g} to {loss:.3g}. {ADVICE}"
            raise DivergenceError(message, self.last_good)
