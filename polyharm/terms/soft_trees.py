"""The function of a sum of decision trees whose splits are smooth."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend, cached_method, spans

#: The parent of a tree's first split.
ROOT = -1
MOST_DEPTH = 10


class _Level(NamedTuple):
    """The j splits of one depth, on a backend.

    Their b branches are the j that pass, and then those that stay and lead to a further split.

    Attributes:
        gates: (j,): each split's place among the distinct gates.
        stayers: (b − j,): the splits that those later branches belong to.
        sides: (b,): each branch's place among the gates followed by their complements.
        sources: (b,): the branch of the level above that leads to each branch's split.
        heirs: (2j,): the split below that passing each leads to, and then staying; their number for a leaf.
        jumps: (s, j).
        owners: (n, j), with a 1 at each split's column.
    """

    gates: Array
    stayers: Array
    sides: Array
    sources: Array
    heirs: Array
    jumps: Array
    owners: Array


class _Placed(NamedTuple):
    """The g distinct gates, as columns (g,), centres (g, 1) and slopes (g, 1); the offset (s, 1); and the levels."""

    columns: Array
    centres: Array
    slopes: Array
    offset: Array
    levels: list[_Level]


def _gate(xp: Any, x: Array, centres: Array, slopes: Array) -> Array:
    x = x - centres
    x *= slopes
    gates = xp.tanh(x)
    gates += 1.0
    gates *= 0.5
    return gates


@dataclass(frozen=True, eq=False)
class SoftTrees:
    """inputs (r, n) -> offset + Σ reach × gate × jump, over J splits, in the inputs' dtype. The arrays are NumPy's.

    A split's gate is (1 + tanh(slope (x − centre))) / 2. That share of what reaches it passes, and the rest stays.
    All of a row reaches each root.

    Attributes:
        n_inputs: n.
        columns: (J,): which input is x.
        parents: (J,): the earlier split that leads to each, or `ROOT`.
        passed: (J,): whether it gets what passes its parent, or what stays.
        jumps: (J, s).
        offset: (s,).
    """

    n_inputs: int
    columns: np.ndarray
    centres: np.ndarray
    slopes: np.ndarray
    parents: np.ndarray
    passed: np.ndarray
    jumps: np.ndarray
    offset: np.ndarray
    backend: Backend

    def __post_init__(self) -> None:
        count = len(self.columns)
        shapes = {array.shape for array in (self.columns, self.centres, self.slopes, self.parents, self.passed)}
        if not count or shapes != {(count,)} or self.jumps.shape != (count, len(self.offset)):
            raise ValueError("The trees' arrays don't have matching shapes.")
        has_columns = np.all((self.columns >= 0) & (self.columns < self.n_inputs))
        has_parents = np.all((self.parents >= ROOT) & (self.parents < np.arange(count)))
        branches = (2 * self.parents + self.passed)[self.parents != ROOT]
        shares_a_branch = len(np.unique(branches)) < len(branches)
        if not has_columns or not has_parents or shares_a_branch or self._depths.max() >= MOST_DEPTH:
            raise ValueError("The trees' splits don't fit together.")

    @classmethod
    def sum_of(cls, parts: Sequence["SoftTrees"]) -> "SoftTrees":
        """The sum of some functions of the same inputs."""
        starts = np.cumsum([0, *(len(part.columns) for part in parts[:-1])])
        parents = [
            np.where(part.parents == ROOT, ROOT, part.parents + start)
            for part, start in zip(parts, starts, strict=True)
        ]
        names = "columns", "centres", "slopes", "passed", "jumps"
        joined: dict[str, Any] = {name: np.concat([getattr(part, name) for part in parts]) for name in names}
        offset = np.sum([part.offset for part in parts], axis=0)
        return replace(parts[0], parents=np.concat(parents), offset=offset, **joined)

    def record(self) -> dict[str, Any]:
        """The fields by name, but for the backend."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "backend"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({field.name: state[field.name] for field in fields(self)})  # another release's caches differ

    def to(self, backend: Backend) -> "SoftTrees":
        """The same function on another backend."""
        return replace(self, backend=backend)

    @cached_property
    def width(self) -> int:
        """About how many elements a row has in the largest array."""
        return int(np.bincount(self._depths).max()) + 64

    def __call__(self, inputs: Array) -> Array:
        """(r, s)."""
        return self._in_chunks(self._outputs, inputs, numbers=1)

    def jacobian(self, inputs: Array) -> Array:
        """(r, s, n)."""
        return self._in_chunks(self._jacobian, inputs, numbers=len(self.offset))

    def hessian(self, inputs: Array, directions: Array | None = None) -> Array:
        """(r, s, n, n), or (r, s, w, w) along each row's `directions` (r, w, n)."""
        placed, count = self._like(inputs), self.n_inputs if directions is None else directions.shape[1]

        def of_chunk(span: slice) -> Array:
            own_directions = None if directions is None else directions[span, ...]
            return self._hessian(placed, self._gates(placed, inputs[span, :]), own_directions)

        pieces = spans(inputs.shape[0], self._most_rows(len(self.offset) + count))
        return self.backend.join_rows(of_chunk, pieces, cost=0.0)

    def _most_rows(self, numbers: int) -> int:
        """The most rows to work on at once, if so many `numbers` are held for each split and row."""
        return max(1, self.backend.chunk_elements // (self.width * numbers))

    def _in_chunks(self, function: Callable[[_Placed, Array], Array], inputs: Array, numbers: int) -> Array:
        placed, most = self._like(inputs), self._most_rows(numbers)
        return self.backend.in_chunks(lambda chunk: function(placed, self._gates(placed, chunk)), inputs, most)

    def _gates(self, placed: _Placed, inputs: Array) -> Array:
        """(g, r)."""
        x = self.backend.take_rows(self.backend.transposed(inputs), placed.columns)
        return self.backend.fuse(_gate)(x, placed.centres, placed.slopes)

    def _walk_down(self, placed: _Placed, gates: Array) -> Iterator[tuple[Array, Array]]:
        """For each level, what reaches its splits and what passes them, both (j, r)."""
        xp, take = self.backend.xp, self.backend.take_rows
        branches, sides = xp.ones_like(gates[:1, :]), xp.concat([gates, 1.0 - gates], axis=0)
        for level in placed.levels:
            count = level.gates.shape[0]
            reach = take(branches, level.sources)
            branches = take(sides, level.sides)
            branches *= reach
            yield reach[:count, :], branches[:count, :]

    def _walk_up(self, placed: _Placed, gates: Array) -> list[Array]:
        """For each level from the top, what the outputs gain by passing a split instead of staying, (s, j, r)."""
        xp = self.backend.xp
        at_a_leaf = xp.zeros_like(gates[:1, :] * placed.offset[..., None])
        from_below, gains = at_a_leaf, []
        for level in reversed(placed.levels):
            count = level.gates.shape[0]
            by_branch = xp.take(from_below, level.heirs, axis=1)
            by_passing, by_staying = by_branch[:, :count, :], by_branch[:, count:, :]
            gains.append(by_passing - by_staying + level.jumps[..., None])
            from_below = xp.concat([by_staying + xp.take(gates, level.gates, axis=0) * gains[-1], at_a_leaf], axis=1)
        return gains[::-1]

    def _outputs(self, placed: _Placed, gates: Array) -> Array:
        total = placed.offset
        for level, (_, passing) in zip(placed.levels, self._walk_down(placed, gates), strict=True):
            total = total + level.jumps @ passing
        return total.mT

    def _jacobian(self, placed: _Placed, gates: Array) -> Array:
        xp, total = self.backend.xp, 0.0 * placed.offset[..., None]
        rises = 2.0 * placed.slopes * gates * (1.0 - gates)
        walks = self._walk_down(placed, gates), self._walk_up(placed, gates)
        for level, (reach, _), gain in zip(placed.levels, *walks, strict=True):
            total = total + level.owners @ (gain * (reach * xp.take(rises, level.gates, axis=0)))
        return xp.permute_dims(total, (2, 0, 1))

    def _hessian(self, placed: _Placed, gates: Array, directions: Array | None) -> Array:
        """Each split's gate is paired with the gates above it, through the gradient of its reach, and with itself."""
        xp, half = self.backend.xp, 0.0 * placed.offset[..., None]
        rises = 2.0 * placed.slopes * gates * (1.0 - gates)
        half_bends = placed.slopes * rises * (1.0 - 2.0 * gates)
        count = self.n_inputs if directions is None else directions.shape[1]
        of_branches = xp.zeros((gates.shape[1], count, 1), dtype=gates.dtype, device=self.backend.device)
        walks = self._walk_down(placed, gates), self._walk_up(placed, gates)
        for level, (reach, _), gain in zip(placed.levels, *walks, strict=True):
            # Rows come first here: these are (r, 1, j), and the gradients (r, n, j).
            gate, rise, half_bend = (xp.take(x, level.gates, axis=0).mT[:, None, :] for x in (gates, rises, half_bends))
            owners = level.owners[None, ...] if directions is None else directions @ level.owners
            own_reach = reach.mT[:, None, :] * owners
            of_reach = xp.take(of_branches, level.sources[: gate.shape[2]], axis=2)
            paired = of_reach * rise + own_reach * half_bend
            gain_by_column = xp.permute_dims(gain, (2, 0, 1))[..., None] * owners.mT[:, None, ...]
            half = half + paired[:, None, ...] @ gain_by_column
            of_passing = of_reach * gate + own_reach * rise
            of_branches = xp.concat([of_passing, xp.take(of_reach - of_passing, level.stayers, axis=2)], axis=2)
        return half + half.mT

    @cached_property
    def _depths(self) -> np.ndarray:
        depths = np.zeros(len(self.parents), dtype=np.int64)
        for _ in range(MOST_DEPTH):
            depths = np.where(self.parents == ROOT, 0, depths[self.parents] + 1)
        return depths

    def _like(self, inputs: Array) -> _Placed:
        return self._place("float64" if inputs.dtype == self.backend.xp.float64 else "float32")

    @cached_method
    def _place(self, dtype: str) -> _Placed:
        real, whole = (partial(self.backend.asarray, dtype=name) for name in (dtype, "int64"))
        gates, gate_of_split = np.unique(np.c_[self.columns, self.centres, self.slopes], axis=0, return_inverse=True)
        by_depth = [np.flatnonzero(self._depths == depth) for depth in range(self._depths.max() + 1)]
        levels, sources = [], np.zeros(len(by_depth[0]))
        for splits, below in zip(by_depth, [*by_depth[1:], by_depth[0][:0]], strict=True):
            parents, stays = np.searchsorted(splits, self.parents[below]), ~self.passed[below].astype(bool)
            heirs = np.full(2 * len(splits), len(below))
            heirs[parents + len(splits) * stays] = np.arange(len(below))
            own, stayers = gate_of_split[splits], parents[stays]
            places = own, stayers, np.r_[own, len(gates) + own[stayers]], np.r_[sources, sources[stayers]], heirs
            owners = np.arange(self.n_inputs)[:, None] == self.columns[splits]
            levels.append(_Level._make([*map(whole, places), real(self.jumps[splits].T.copy()), real(owners)]))
            sources = np.where(stays, len(splits) + np.cumsum(stays) - 1, parents)
        return _Placed(whole(gates[:, 0]), real(gates[:, 1:2]), real(gates[:, 2:]), real(self.offset[:, None]), levels)
