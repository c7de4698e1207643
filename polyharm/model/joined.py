"""A package that is the sum of two: a smooth trend on an octahedron, and local detail on points."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..backends import Array, Backend
from .constellation import Constellation
from .expansion import Expansion
from .octahedron import Octahedron
from .points import Points, PointsExpansion

# About how much of the basis, by norm, comes from the points.
_DETAIL_SHARE = 0.1


class Joined(Constellation):
    """An octahedron and `points` side by side: H = [H_octahedron, H_points].

    A package on it is the sum of a package on each, with their values stacked in that order. So it
    doesn't interpolate its values, but a step moves the trend and the detail together.
    """

    def __init__(self, points: Points) -> None:
        if not isinstance(points, Points):
            raise TypeError("Joined takes a Points: wrap an array as Points(C, sigma2).")
        octahedron = Octahedron(points.n_inputs, kernel=points.kernel)
        self.parts = octahedron, points
        self.n_inputs = points.n_inputs
        self.n_points = octahedron.n_points + points.n_points
        self.sigma2 = points.sigma2
        self.kernel = points.kernel

    def __repr__(self) -> str:
        return f"Joined({self.parts[1]})"

    @property
    def points(self) -> np.ndarray:
        return np.concat([part.points for part in self.parts])

    def on(self, backend: Backend, dtype: str) -> Expansion:
        return _JoinedExpansion(self, backend, dtype)


class _JoinedExpansion(Expansion):
    """Its terms and its memos are pairs: the trend's, and the detail's."""

    def __init__(self, joined: Joined, backend: Backend, dtype: str) -> None:
        super().__init__(joined.n_inputs, backend, dtype)
        octahedron, points = joined.parts
        self._trend = octahedron.on(backend, dtype)
        self._detail = PointsExpansion(points, backend, dtype, share=_DETAIL_SHARE)
        self._cut = octahedron.n_points
        self.width = self._trend.width + self._detail.width
        self.memo_bytes = self._trend.memo_bytes + self._detail.memo_bytes

    def basis(self, x: Array) -> tuple[Array, Any]:
        trend, trend_memo = self._trend.basis(x)
        detail, detail_memo = self._detail.basis(x)
        return self.backend.xp.concat([trend, detail], axis=-2), (trend_memo, detail_memo)

    def evaluate(self, terms: Any, x: Array) -> tuple[Array, Any]:
        trend_terms, detail_terms = terms
        trend, trend_memo = self._trend.evaluate(trend_terms, x)
        detail, detail_memo = self._detail.evaluate(detail_terms, x)
        return trend + detail, (trend_memo, detail_memo)

    def pull_back(self, terms: Any, memo: Any, sensitivity: Array, summed: bool) -> Array:
        trend_terms, detail_terms = terms
        trend_memo, detail_memo = memo
        through_trend = self._trend.pull_back(trend_terms, trend_memo, sensitivity, summed)
        through_detail = self._detail.pull_back(detail_terms, detail_memo, sensitivity, summed)
        return through_trend + through_detail

    def coefficients(self, weights: Array) -> Array:
        return self._by_part(weights, partial(self.backend.asarray, dtype="float64"), self._detail.coefficients)

    def terms(self, coefficients: Array) -> Any:
        trend_weights = self.backend.asarray(coefficients[..., : self._cut], self.dtype, copy=True)
        return self._trend.terms(trend_weights), self._detail.terms(coefficients[..., self._cut :])

    def paper_coefficients(self, coefficients: Array) -> Array:
        return self._by_part(coefficients, self._trend.paper_coefficients, self._detail.paper_coefficients)

    def from_paper(self, x: Array) -> Array:
        return self._by_part(x, self._trend.from_paper, self._detail.from_paper)

    def to_paper(self, x: Array) -> Array:
        return self._by_part(x, self._trend.to_paper, self._detail.to_paper)

    def _by_part(self, x: Array, on_trend: Callable[[Array], Array], on_detail: Callable[[Array], Array]) -> Array:
        """Apply a function to each part of the last axis."""
        return self.backend.xp.concat([on_trend(x[..., : self._cut]), on_detail(x[..., self._cut :])], axis=-1)
