"""Joins the terms of a blend that can be evaluated as one."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ..splines import ExactSpline
from ..splines.deviation import Noise
from .term import Term
from .terms import SplineTerm


def merged(terms: Sequence[Term]) -> tuple[Term, ...]:
    """The same sum in fewer terms: those that share a function, or a spline's points, become one."""
    by_source: dict[Hashable, Term] = {}
    for term in terms:
        if term.mix is not None and not term.mix.any():
            continue
        is_exact_spline = isinstance(term.function, ExactSpline)
        source = _system_of(term) if is_exact_spline else id(term.function)
        if source not in by_source:
            by_source[source] = term
        elif is_exact_spline:
            by_source[source] = _sum_of_splines(by_source[source], term)
        else:
            by_source[source] = replace(term, mix=by_source[source].full_mix + term.full_mix)
    return tuple(by_source.values())


def _system_of(term: Term) -> Hashable:
    """All that defines an exact spline but its values."""
    spline = term.function
    arrays = spline.metric, spline.samples.points, spline.samples.smoothing
    return id(term.scaling), spline.kernel, spline.degree, *(array.tobytes() for array in arrays)


def _sum_of_splines(first: Term, second: Term) -> SplineTerm:
    """Splines with the same points and setting are linear in their values."""
    one, other = first.function, second.function

    def summed(mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return mine @ first.full_mix + theirs @ second.full_mix

    samples = one.samples._replace(values=summed(one.samples.values, other.samples.values))
    radial, tail = summed(one.radial, other.radial), summed(one.tail, other.tail)
    noise = Noise.of_unmerged(samples)
    return SplineTerm(first.scaling, replace(one, samples=samples, noise=noise, radial=radial, tail=tail))
