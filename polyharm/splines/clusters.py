"""Groups of rows that are held out together, so that a held-out row is as hard to predict as a user's query.

A row with a near-twin, or with neighbours along a survey line, is far easier to predict than a place between the
rows. So rows are joined while many more of them are close to other groups than queries are to rows. This is the idea
of nearest-neighbour distance matching, with points between random pairs of rows standing for the queries.
"""

import numpy as np
from scipy.spatial import KDTree

from ..model.points import group_rows

_QUERIES = 4_000
#: In more columns a tree searches slowly, so they are mixed down to this many, which keeps distances roughly.
_MOST_COLUMNS = 8
#: Groups are crowded if their share of the rows is this many times the share of queries that are as close.
_EXCESS = 1.25
#: Standard errors by which the share must be larger still, since some random points are close by chance.
_CHANCE = 2.0
_LEAST_GROUPS = 5


def query_like_groups(points: np.ndarray, distances: np.ndarray | None = None, reach: float = 1.0) -> np.ndarray:
    """(k,): a group 0, 1, ... for each of the finite host points (k, n), whose distances are taken as they are.

    Evenly scattered points get a group each. Equal points, near-twins, stretches of a line and sweeps of a crossed
    design become groups. No group has over a fifth of the distinct points, and the rows' order changes nothing.

    Args:
        distances: The `query_distances` to match, if the queries lie elsewhere than among all of these points.
        reach: A factor on those distances.
    """
    first, site_of_row = group_rows(points)
    if len(first) < 2 * _LEAST_GROUPS:
        return site_of_row
    rng = np.random.default_rng(0)
    tree = KDTree(_in_few_columns(points[first], rng), balanced_tree=False)
    if distances is None:
        distances = _query_distances(tree, rng, tree.n)

    # A group is numbered by one of its sites, and so are its gap and the site that lies across the gap.
    groups = np.arange(tree.n)
    gaps, across = np.empty(tree.n), np.empty(tree.n, dtype=np.int64)
    grown = groups
    while len(grown):
        gaps[grown], across[grown] = _gaps(tree, groups, grown)
        sizes = np.bincount(groups, minlength=tree.n)
        crowded = _crowded(rng.permutation(np.flatnonzero(sizes)), gaps, sizes, reach * distances)
        joined = _joined(crowded, groups[across[crowded]], sizes)
        grown = np.unique(joined[joined != np.arange(tree.n)])
        groups = joined[groups]
    return np.unique(groups, return_inverse=True)[1][site_of_row]


def query_distances(sets: np.ndarray) -> np.ndarray:
    """The sorted distances to the nearest of all points (c, k, n), from places well between two of the same set."""
    tree = KDTree(np.concat(sets), leafsize=64, balanced_tree=False)
    return _query_distances(tree, np.random.default_rng(0), sets.shape[1])


def members_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """For each size among the groups of c sets of points (c, k): their members (g, size), counted through all sets."""
    distinct = groups + (groups.max() + 1) * np.arange(len(groups))[:, None]
    _, numbers, sizes = np.unique(distinct.ravel(), return_inverse=True, return_counts=True)
    order = np.argsort(numbers, kind="stable")
    return [order[sizes[numbers[order]] == size].reshape(-1, size) for size in np.unique(sizes)]


def _in_few_columns(sites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if sites.shape[1] <= _MOST_COLUMNS:
        return sites
    axes, _ = np.linalg.qr(rng.standard_normal((sites.shape[1], _MOST_COLUMNS)))
    return (sites - sites[0]) @ axes


def _query_distances(tree: KDTree, rng: np.random.Generator, set_size: int) -> np.ndarray:
    starts = rng.integers(tree.n, size=_QUERIES)
    ends = starts - starts % set_size + (starts + rng.integers(1, set_size, size=_QUERIES)) % set_size
    along = rng.uniform(0.2, 0.8, (_QUERIES, 1))
    queries = (1 - along) * tree.data[starts] + along * tree.data[ends]
    return np.sort(tree.query(queries)[0])


def _gaps(tree: KDTree, groups: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the `chosen` groups, in order: the distance from a typical member to the nearest outsider, and that site."""
    members, sizes = _typical_members(tree.data, groups, chosen)
    gaps, across = np.empty(len(chosen)), np.empty(len(chosen), dtype=np.int64)
    # One more neighbour than a group has members must include an outsider. Like sizes are searched together.
    octaves = np.log2(sizes).astype(np.int64)
    for octave in np.unique(octaves):
        batch = np.flatnonzero(octaves == octave)
        distances, neighbours = tree.query(tree.data[members[batch]], sizes[batch].max() + 1)
        nearest = np.arange(len(batch)), np.argmax(groups[neighbours] != chosen[batch, None], axis=1)
        gaps[batch], across[batch] = distances[nearest], neighbours[nearest]
    return gaps, across


def _typical_members(sites: np.ndarray, groups: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the `chosen` groups, in order: the member at the median distance from the group's centre, and its size."""
    members = np.flatnonzero(np.isin(groups, chosen))
    _, own, sizes = np.unique(groups[members], return_inverse=True, return_counts=True)
    radii = np.zeros(len(members))
    for column in sites[members].T:
        radii += (column - (np.bincount(own, column) / sizes)[own]) ** 2
    outwards = members[np.lexsort([radii, own])]
    return outwards[np.cumsum(sizes) - (sizes + 1) // 2], sizes


def _crowded(groups: np.ndarray, gaps: np.ndarray, sizes: np.ndarray, query_distances: np.ndarray) -> np.ndarray:
    """The groups up to the gap at which their share of the sites most exceeds what queries allow, closest first."""
    groups = groups[np.argsort(gaps[groups], kind="stable")]
    allowed = _EXCESS * np.searchsorted(query_distances, gaps[groups], side="right") / len(query_distances)
    allowed += _CHANCE * np.sqrt(allowed / len(groups))
    excess = np.cumsum(sizes[groups]) / len(sizes) - allowed
    return groups[: np.argmax(np.r_[0.0, excess])]


def _joined(crowded: np.ndarray, partners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each group's new number, after crowded ones have joined their partners. Chains would overshoot, so none form."""
    joined, new_sizes = np.arange(len(sizes)), sizes.tolist()
    largest = len(sizes) // _LEAST_GROUPS
    hosts, guests = set(), set()
    for group, partner in zip(crowded.tolist(), partners.tolist(), strict=True):
        if group in hosts or partner in guests or new_sizes[group] + new_sizes[partner] > largest:
            continue
        joined[group] = partner
        new_sizes[partner] += new_sizes[group]
        hosts.add(partner)
        guests.add(group)
    return joined
