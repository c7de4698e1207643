"""The deviation of a predictor that is one spline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..backends import Array
from ..terms.term import Term
from .deviation import Deviation


@dataclass(frozen=True, eq=False)
class SplineDeviation(Deviation):
    """The spline's own, which it calibrates on its leave-one-out errors when it is first asked."""

    kind = "spline"

    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        (term,) = terms
        spline = term.function
        calibration = spline.calibration  # found here, once, and not by each thread
        return lambda rows: calibration(spline.variance(term.inputs(rows, "float64")[0]))
