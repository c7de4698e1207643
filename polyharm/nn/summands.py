"""The functions that a module adds up: a predictor's terms, or one bare cascade."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from ..backends import home_of
from ..model import Cascade
from ..model.input_rows import dtype_name
from .cascade_function import CascadeFunction
from .constants import Constants
from .fixed_term import FixedTerm
from .recording_backend import recording_backend

if TYPE_CHECKING:
    from ..terms.term import Term


class TrainedSummand:
    """A cascade whose values are some of the module's, with the scaling and the mix of its `term` if it has one.

    Args:
        first: The position of its first package among the module's values.
    """

    def __init__(self, cascade: Cascade, first: int, term: "Term | None" = None) -> None:
        self._function = CascadeFunction(cascade)
        self._own = slice(first, first + len(cascade.packages))
        self._term = term
        self._constants = Constants()

    @property
    def source(self) -> "Term | Cascade":
        """What it was made from."""
        return self._term or self._function.cascade

    def to_cascade(self, values: Sequence[torch.Tensor]) -> Cascade:
        """The cascade, with a copy of its share of the module's `values`."""
        return self._function.checked_cascade(values[self._own])

    def __call__(self, rows: torch.Tensor, values: Sequence[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
        """Rows (r, n), and all the module's values -> (r, m)."""
        term, values = self._term, values[self._own]
        if term is None:
            return self._function(rows, values).to(dtype)
        backend = recording_backend(rows.device)
        inputs = term.scaling.apply(rows, backend, dtype_name(values[0].dtype))
        outputs = self._function(inputs, values).to(dtype)
        if term.mix is None:
            return outputs
        return outputs @ self._constants.get((rows.device, dtype), lambda: backend.asarray(term.mix, dtype_name(dtype)))


class FixedSummand:
    """A term with nothing to train."""

    def __init__(self, term: "Term") -> None:
        self._term = term
        self._constants = Constants()

    @property
    def source(self) -> "Term":
        """What it was made from."""
        return self._term

    def __call__(self, rows: torch.Tensor, values: Sequence[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
        """Rows (r, n) -> (r, m). The module's values play no part."""
        if self._term.kind == "linear":  # simple enough for torch to differentiate, to any order
            term = self._constants.get(rows.device, lambda: self._term.to(recording_backend(rows.device)))
            return term.outputs(rows, dtype_name(dtype))
        term = self._constants.get(rows.device, lambda: self._term.to(home_of(rows)))
        return FixedTerm.apply(rows, term, dtype_name(dtype), 0)
