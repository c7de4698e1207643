"""A cascade's loss on a batch, slopes included, with what is needed to linearise it."""

import math
from typing import NoReturn

import numpy as np

from ...backends import Array
from ...backends.placement import first_nonfinite, require_finite
from ...errors import DivergenceError
from ...model import Cascade
from ...model.walk import Factors
from ..losses import Loss, LossTerms, Squared
from .batch import Batch, Pass
from .block import Block
from .problem import LinearProblem
from .slope_rows import HALF_STEP, SlopeRows
from .weights import column_means


class Evaluation:
    """A forward pass over a batch, and its loss. Its R rows are the batch's r, and then its m slope rows.

    Attributes:
        terms: The loss's terms (R, s), before weighting.
        weights: What multiplies them: (R, 1), (R, s), or None for ones.
        losses: Each output's share of the batch's mean loss, (s,) on the host. It may be NaN or infinite.
    """

    def __init__(self, cascade: Cascade, batch: Batch, loss: Loss) -> None:
        self.cascade, self.batch, self.loss = cascade, batch, loss
        xp = cascade.backend.xp
        self._pass = Pass(cascade, batch)
        self.terms = loss.evaluate(xp, self._pass.outputs, batch.targets)
        self.weights = batch.weights
        # Zero times the outputs shows an overflow that a hinge would hide.
        values = self.terms.value + 0.0 * self._pass.outputs

        self._slope_pass = None
        slope_sums = None
        if batch.slopes is not None:
            self._slope_pass = _SlopePass(cascade, batch.slopes)
            slope_terms = Squared().evaluate(xp, self._slope_pass.slopes, batch.slopes.targets)
            slope_sums = xp.sum(slope_terms.value * batch.slopes.weights, axis=0)
            self._append_rows(slope_terms, batch.slopes.weights)
        self.losses = column_means(cascade.backend, batch.processes, values, batch.weights, slope_sums)

    def _append_rows(self, terms: LossTerms, weights: Array) -> None:
        xp = self.cascade.backend.xp
        own_weights = xp.ones_like(self.terms.value)
        if self.weights is not None:
            own_weights = own_weights * self.weights
        self.weights = xp.concat([own_weights, weights])
        self.terms = LossTerms(*(xp.concat(pair) for pair in zip(self.terms, terms, strict=True)))

    @property
    def outputs(self) -> Array:
        """The cascade's outputs, and then its slopes, (R, s)."""
        if self._slope_pass is None:
            return self._pass.outputs
        return self.cascade.backend.xp.concat([self._pass.outputs, self._slope_pass.slopes])

    @property
    def mean_loss(self) -> float:
        """The batch's mean loss. It may be NaN or infinite."""
        return float(self.losses.sum())

    def require_finite(self) -> None:
        """Raise, with the cause, if the loss is not finite."""
        if not math.isfinite(self.mean_loss):
            _explain_nonfinite(self.cascade, self.batch)

    def keep(self, rows: np.ndarray, factors: np.ndarray) -> None:
        """Drop all but some sorted `rows` of a batch without slopes, and multiply their weights by `factors`."""
        backend = self.cascade.backend
        self._pass.keep(rows)
        self.terms = LossTerms(*(backend.take_rows(term, rows) for term in self.terms))
        weights = backend.asarray(factors[:, None], self.cascade.dtype)
        self.weights = weights if self.weights is None else weights * backend.take_rows(self.weights, rows)

    def linearise(self, sensitivity: Array, *, each_output: bool = False) -> LinearProblem:
        """As `Pass.linearise`, for a sensitivity (R, s)."""
        if self._slope_pass is None:
            return self._pass.linearise(sensitivity, each_output=each_output)
        n_rows = self.batch.n_rows
        blocks = [
            *self._pass.linearise(sensitivity[:n_rows, :], each_output=each_output).blocks,
            *self._slope_pass.blocks(sensitivity[n_rows:, :], each_output),
        ]
        return LinearProblem(self.cascade.backend, blocks, self.batch.processes)


class _SlopePass:
    """The passes on either side of a batch's slope rows. They are in float64, since their difference cancels.

    Attributes:
        slopes: The cascade's slopes (m, s), in its own dtype.
    """

    def __init__(self, cascade: Cascade, rows: SlopeRows) -> None:
        self._backend, self._dtype = cascade.backend, cascade.dtype
        precise = cascade.astype("float64")
        self._ahead = Pass(precise, Batch(rows.ahead, None))
        self._behind = Pass(precise, Batch(rows.behind, None))
        self.slopes = self._difference(self._ahead.outputs, self._behind.outputs)

    def _difference(self, ahead: Array, behind: Array) -> Array:
        return self._backend.asarray((ahead - behind) * (0.5 / HALF_STEP), self._dtype)

    def blocks(self, sensitivity: Array, each_output: bool) -> list[Block]:
        """The slopes' rows of J, for a sensitivity (m, s)."""
        sensitivity = self._backend.asarray(sensitivity, "float64")
        ahead = self._ahead.linearise(sensitivity, each_output=each_output).blocks
        behind = self._behind.linearise(sensitivity, each_output=each_output).blocks
        return list(map(self._differenced, ahead, behind))

    def _differenced(self, ahead: Block, behind: Block) -> Block:
        """g⁺h⁺ − g⁻h⁻ = g⁺ (h⁺ − h⁻) + (g⁺ − g⁻) h⁻. The factors are subtracted here: Gram matrices would cancel."""
        place, dtype = self._backend.asarray, self._dtype
        basis_moves, sensitivity_moves = [], []
        for plus, minus in zip(ahead.terms[0], behind.terms[0], strict=True):
            basis_change = self._difference(plus.basis, minus.basis)
            sensitivity_change = self._difference(plus.sensitivity, minus.sensitivity)
            basis_moves.append(Factors(basis_change, place(plus.sensitivity, dtype)))
            sensitivity_moves.append(Factors(place(minus.basis, dtype), sensitivity_change))
        return Block(self._backend, [basis_moves, sensitivity_moves], ahead.equations_per_row)


def _explain_nonfinite(cascade: Cascade, batch: Batch) -> NoReturn:
    data = {"X": batch.basis if batch.inputs is None else batch.inputs, "T": batch.targets}
    for name, rows in data.items():
        require_finite(rows, name)
    for name, rows in data.items():
        # The kernel multiplies a squared norm by its logarithm, which is below 1000.
        where = first_nonfinite(1e3 * cascade.backend.xp.sum(rows * rows, axis=1, keepdims=True))
        if where:
            raise ValueError(f"The norm of row {where[0]} of {name} overflows {cascade.dtype}: scale it to near 1.")
    raise DivergenceError(
        f"The cascade's outputs overflow {cascade.dtype}. Scale the inputs to a norm near 1, "
        "and take smaller steps: raise alpha, or lower the rate.",
        cascade,
    )
