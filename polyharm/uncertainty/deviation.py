"""What every model of a regressor's errors provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..backends import Array, Backend
from ..terms.term import Term


@dataclass(frozen=True, eq=False)
class Deviation(ABC):
    """The standard deviation of a predictor's errors, in the units of its terms' sum."""

    #: What its records are called.
    kind: ClassVar[str]

    @property
    def own_terms(self) -> Sequence[Term]:
        """The terms that it holds besides the predictor's."""
        return ()

    @abstractmethod
    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        """The function from a chunk of rows (r, n) to deviations (r, m), for the predictor with these terms."""

    @property
    def gap_variances(self) -> np.ndarray | None:
        """(n, m): what each column adds to the variance when its value is missing, if that is known."""
        return None

    def correlated(self, terms: Sequence[Term]) -> Any:
        """The `CalibratedDeviation` that also says how errors are correlated."""
        raise ValueError(
            "This model was fitted by an earlier release, which did not learn how its errors are correlated. "
            "Fit it again."
        )

    def to(self, backend: Backend) -> Self:
        """A copy for a predictor on another backend, which shares no cache with this one."""
        return replace(self)

    def record(self) -> dict[str, Any]:
        """The deviation as plain values and host arrays."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_record(cls, record: dict[str, Any], backend: Backend) -> Self:
        """The inverse of `record`."""
        return cls(**{field.name: record[field.name] for field in fields(cls)})
