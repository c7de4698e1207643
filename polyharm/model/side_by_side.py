"""Cascades of one shape as the copies of one, each with inputs and points of its own."""

from collections.abc import Hashable, Sequence

from ..backends import Array, cached_method
from . import walk
from .cascade import Cascade
from .octahedron import Octahedron
from .package import Package
from .stage import Stage


def shape_of(cascade: Cascade) -> Hashable:
    """What cascades must share to lie side by side. After the first package, they share their constellations."""
    first, *later = (package.constellation for package in cascade.packages)
    later_ones = tuple(each if isinstance(each, Octahedron) else id(each) for each in later)
    return cascade.widths, cascade.copies, cascade.dtype, type(first), first.n_points, first.kernel, later_ones


class SideBySide:
    """Evaluates M `cascades` that have one `shape_of`, and s outputs each."""

    def __init__(self, cascades: Sequence[Cascade]) -> None:
        self._cascades, self._backend = cascades, cascades[0].backend

    @cached_method
    def _stages(self, dtype: str) -> list[Stage]:
        firsts, *laters = zip(*(cascade.astype(dtype).packages for cascade in self._cascades), strict=True)
        # A cascade's own copies share its inputs, so in the first package they count as further outputs.
        expansion = firsts[0].expansion.side_by_side([package.expansion for package in firsts])
        stages = [Stage(expansion, *self._joined(firsts, len(firsts)))]
        for packages in laters:
            stages.append(Stage(packages[0].expansion, *self._joined(packages, len(packages) * packages[0].copies)))
        return stages

    def _joined(self, packages: Sequence[Package], copies: int) -> tuple[Array, Array | None]:
        """The packages' weights and solved coefficients, each as (copies, outputs, k)."""
        xp, shape = self._backend.xp, (copies, -1, packages[0].constellation.n_points)
        weights = xp.reshape(xp.concat([package.weights for package in packages], axis=0), shape)
        if packages[0].stage.solved_coefficients is None:
            return weights, None
        return weights, xp.reshape(xp.concat([package.stage.coefficients for package in packages], axis=0), shape)

    def forward(self, x: Array, dtype: str) -> Array:
        """Each cascade's inputs (M, n, r) -> all their outputs in turn, (r, M s)."""
        xp, one, count, n_rows = self._backend.xp, self._cascades[0], len(self._cascades), x.shape[-1]
        first, *later = self._stages(dtype)
        x = walk.forward([first], x)
        if one.copies > 1:
            x = xp.reshape(x, (count * one.copies, one.packages[0].n_outputs, n_rows))
        return xp.reshape(walk.forward(later, x), (count * one.widths[-1], n_rows)).mT
