"""A spline through a few of the points, which lies under the patches in gaps.

Far from its points, a spline depends on all of them. Patches see different ones, so they disagree, and their blend
has steep seams. In a plane, wide overlaps hide those, but in space such overlaps cost too much. So there the patches
in gaps share one coarse spline, and fit only what it leaves.
"""

import numpy as np

from ..backends import get_backend, spans
from .basis import frame_of
from .groups import PatchGroup, Stacks
from .samples import STRAY, Samples
from .solving import spread_of

_LEAST_COLUMNS = 3
_POINTS = 600


def coarse_spline(
    stacks: Stacks, scales: np.ndarray, degree: int, needed: np.ndarray
) -> tuple[PatchGroup | None, Samples]:
    """The coarse spline as a group of one patch, or None, and the samples with what it leaves of their values.

    Args:
        scales: The samples' `point_scales`.
        needed: The samples whose values are wanted. The others keep their own.
    """
    samples, kernel, backend = stacks
    if samples.points.shape[1] < _LEAST_COLUMNS:
        return None, samples
    members = _spread_evenly(samples.points, scales)
    coarse, _ = stacks.solve(members[None], degree, spread_of(samples.values))

    with backend.scope(own_threads=True):
        basis, coefficients = coarse.on_backend(samples, kernel, backend)
        rows = backend.asarray(samples.points[None, needed], "float64")
        pieces = spans(len(needed), max(1, backend.chunk_elements // (2 * len(members))))
        fitted = backend.join_rows(
            lambda span: basis.values(rows[:, span, :], coefficients)[0, ...], pieces, cost=5.0 * backend.chunk_elements
        )
        values = samples.values.copy()
        values[needed] -= backend.to_host(fitted)
    # Its own points' equations have this term too. With it, a spline of all the remainder would make up the exact one.
    values[members] -= samples.smoothing[members, None] * coarse.radial[0]
    return coarse, samples._replace(values=values)


def _spread_evenly(points: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The points that stand for the largest cells, but for strays, which would cost the spline its precision."""
    shuffled = np.random.default_rng(0).permutation(len(points))
    ranked = shuffled[np.argsort(-scales[shuffled], kind="stable")]
    centre, unit = frame_of(points[None, shuffled[:_POINTS]], get_backend("numpy"))
    is_near = np.linalg.norm(points - centre[0], axis=1) < STRAY * unit.item()
    return ranked[is_near[ranked]][:_POINTS].astype(np.int32)
