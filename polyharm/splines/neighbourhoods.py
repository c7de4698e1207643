"""A few small pieces of a large data set, which stand in for it when leave-one-out errors are wanted."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .grids import MOST_COLUMNS

#: By the number of columns: the points in a neighbourhood.
_SIZES = {1: 100, 2: 200, 3: 300, 4: 400}
_SIZE_IN_MANY_COLUMNS = 2_000
#: Points in all neighbourhoods together.
_TOTAL = 8_000
#: Up to this many points are taken whole.
MOST_WHOLE = 1_000


class Neighbourhoods(NamedTuple):
    """The points (c, k) of each. The first `inner` are far enough from its edge to be predicted as in the whole."""

    members: np.ndarray
    inner: int


def neighbourhoods(points: np.ndarray, size: int | None = None, total: int = _TOTAL) -> Neighbourhoods:
    """The nearest neighbours of a few of the points (k, n), or all of the points if they are few."""
    count, n_inputs = points.shape
    size = size or _SIZES.get(n_inputs, _SIZE_IN_MANY_COLUMNS)
    if count <= max(size, MOST_WHOLE):
        return Neighbourhoods(np.arange(count)[None], count)
    wanted = total // size if n_inputs <= MOST_COLUMNS else 1
    centres = points[np.random.default_rng(0).choice(count, wanted, replace=False)]
    members = KDTree(points, leafsize=256, balanced_tree=False, compact_nodes=False).query(centres, size)[1]
    return Neighbourhoods(members, size // 2)
