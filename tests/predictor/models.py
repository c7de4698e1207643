"""Predictors that are put together by hand, from every kind of term, and rows for them."""

from dataclasses import replace

import numpy as np

import polyharm as ph
from polyharm.features.columns import Columns
from polyharm.features.scaling import Scaling
from polyharm.predictor.predictor import Predictor
from polyharm.terms.affine import Affine
from polyharm.terms.output_map import OutputMap
from polyharm.terms.soft_trees import SoftTrees
from polyharm.terms.terms import CascadeTerm, LinearTerm, SplineTerm, TreesTerm

NUMPY = ph.get_backend("numpy")


def scaling(rng, n, n_outputs=None):
    """With two ramps, and a projection if `n_outputs` is given."""
    squashed = Scaling.of_columns(rng.random(n), 1 + rng.random(n), 0.2 + rng.random(n), squash=True)
    ramps = {"ramp_columns": np.array([n - 1, 0]), "ramp_centres": rng.random(2), "ramp_slopes": rng.random(2)}
    mix = rng.random(n + 2) if n_outputs is None else rng.random((n + 2, n_outputs))
    return replace(squashed, **ramps, mean=rng.random(n + 2), mix=mix / n**0.5)


def cascade(rng, n, outputs="independent", dtype="float64", first=ph.Joined):
    """With two outputs, and points of its own."""
    copies, n_out = (2, 1) if outputs == "independent" else (1, 2)
    points = ph.Points(rng.standard_normal((6, n)) / 2, 0.05)
    constellation = {ph.Joined: ph.Joined(points), ph.Points: points, ph.Octahedron: ph.Octahedron(n)}[first]
    shapes = [(constellation, 3), (ph.Octahedron(3), n_out)]
    return ph.Cascade(ph.Package(c, rng.uniform(-1, 1, (copies, c.n_points, k)) / 2, dtype=dtype) for c, k in shapes)


def term(kind, rng, n, dtype="float64"):
    """A term from n columns to two sums."""
    own = scaling(rng, n, 3 if kind == "spline" else None)
    width, mix = own.n_outputs, rng.random((2, 2))
    if kind == "cascade":
        return CascadeTerm(own, cascade(rng, width, dtype=dtype), mix)
    if kind == "linear":
        return LinearTerm(own, Affine(rng.random((width, 2)), rng.random(2), NUMPY), mix)
    if kind == "spline":
        points = rng.standard_normal((20, width))
        fitted = ph.PolyharmonicSpline(smoothing=0, kernel="cubic").fit(points, np.sin(points[:, :2]))
        return SplineTerm(own, fitted.predictor_.terms[0].function, mix)
    splits = rng.integers(width, size=5), rng.random(5) - 0.5, 1 + rng.random(5)
    links = np.array([-1, 0, 0, 2, -1]), np.array([False, True, False, True, False])
    return TreesTerm(own, SoftTrees(width, *splits, *links, rng.random((5, 2)), rng.random(2), NUMPY), mix)


def output_map(rng, link="linear", dtype="float64"):
    """From two sums to three outputs, or to two counts."""
    if link == "exponential":
        return OutputMap(1 + rng.random(2), np.zeros(2), False, dtype, exponential=True)
    warps = np.array([0.4, 0.0, -0.3]) if link == "warped" else None
    return OutputMap(1 + rng.random(3), rng.random(3), False, dtype, basis=rng.random((2, 3)), warps=warps)


def predictor(rng, kinds, link="linear", columns=None):
    columns = columns or Columns(4, None)
    return Predictor(columns, tuple(term(kind, rng, columns.width) for kind in kinds), output_map(rng, link))
