"""A package that is the sum of two: a smooth trend on an octahedron, and local detail on points."""

from functools import partial
from typing import Any

import numpy as np

from ..backends import Array, Backend
from .constellation import Constellation
from .expansion import Expansion
from .octahedron import Octahedron
from .points import Points, PointsExpansion


class Joined(Constellation):
    """An octahedron and `points` side by side: H = [H_octahedron, H_points].

    A package on it is the sum of a package on each, with their values stacked in that order. So it
    doesn't interpolate its values, but a step moves the trend and the detail together.
    """

    def __init__(self, points: Points) -> None:
        self.parts = Octahedron(points.n_inputs, kernel=points.kernel), points
        self.n_inputs, self.sigma2, self.kernel = points.n_inputs, points.sigma2, points.kernel
        self.n_points = sum(part.n_points for part in self.parts)

    def __repr__(self) -> str:
        return f"Joined({self.parts[1]})"

    @property
    def points(self) -> np.ndarray:
        return np.concat([part.points for part in self.parts])

    def on(self, backend: Backend, dtype: str) -> Expansion:
        return _JoinedExpansion(self, backend, dtype)


class _JoinedExpansion(Expansion):
    def __init__(self, joined: Joined, backend: Backend, dtype: str) -> None:
        super().__init__(joined.n_inputs, backend, dtype)
        self._trend = joined.parts[0].on(backend, dtype)
        self._detail = PointsExpansion(joined.parts[1], backend, dtype, share=0.1)
        self._cut = joined.parts[0].n_points
        self.width = self._trend.width + self._detail.width
        self.memo_bytes = self._trend.memo_bytes + self._detail.memo_bytes

    def basis(self, x: Array) -> tuple[Array, Any]:
        bases, memos = zip(self._trend.basis(x), self._detail.basis(x), strict=True)
        return self.backend.xp.concat(bases, axis=-2), memos

    def evaluate(self, terms: Any, x: Array) -> tuple[Array, Any]:
        outputs, memos = zip(self._trend.evaluate(terms[0], x), self._detail.evaluate(terms[1], x), strict=True)
        return outputs[0] + outputs[1], memos

    def pull_back(self, terms: Any, memo: Any, sensitivity: Array, summed: bool) -> Array:
        by_trend = self._trend.pull_back(terms[0], memo[0], sensitivity, summed)
        return by_trend + self._detail.pull_back(terms[1], memo[1], sensitivity, summed)

    def coefficients(self, weights: Array) -> Array:
        return self._by_part(weights, partial(self.backend.asarray, dtype="float64"), self._detail.coefficients)

    def terms(self, coefficients: Array) -> Any:
        trend = self.backend.asarray(coefficients[..., : self._cut], self.dtype, copy=True)
        return trend, self._detail.terms(coefficients[..., self._cut :])

    def paper_coefficients(self, coefficients: Array) -> Array:
        return self._by_part(coefficients, self._trend.paper_coefficients, self._detail.paper_coefficients)

    def from_paper(self, x: Array) -> Array:
        return self._by_part(x, self._trend.from_paper, self._detail.from_paper)

    def to_paper(self, x: Array) -> Array:
        return self._by_part(x, self._trend.to_paper, self._detail.to_paper)

    def _by_part(self, x: Array, on_trend: Any, on_detail: Any) -> Array:
        return self.backend.xp.concat([on_trend(x[..., : self._cut]), on_detail(x[..., self._cut :])], axis=-1)
