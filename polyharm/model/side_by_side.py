"""Cascades with the same constellations, as the copies of one."""

from collections.abc import Hashable, Sequence

from ..backends import Array, cached_method
from . import walk
from .cascade import Cascade
from .constellation import Constellation
from .octahedron import Octahedron
from .package import Package
from .stage import Stage


def shape_of(cascade: Cascade) -> Hashable:
    """What cascades must share to lie side by side: all but their values."""
    constellations = tuple(_content_of(package.constellation) for package in cascade.packages)
    return cascade.widths, cascade.copies, cascade.dtype, constellations


def _content_of(constellation: Constellation) -> Hashable:
    if isinstance(constellation, Octahedron):
        return constellation
    return type(constellation), constellation.kernel, constellation.sigma2, constellation.points.tobytes()


class SideBySide:
    """Evaluates M `cascades` that have one `shape_of`, and s outputs each. The first kernels serve them all."""

    def __init__(self, cascades: Sequence[Cascade]) -> None:
        self._cascades, self._backend = cascades, cascades[0].backend

    @cached_method
    def _stages(self, dtype: str) -> list[Stage]:
        layers = zip(*(cascade.astype(dtype).packages for cascade in self._cascades), strict=True)
        return [self._joined(packages) for packages in layers]

    def _joined(self, packages: Sequence[Package]) -> Stage:
        join, coefficients = self._backend.xp.concat, None
        if packages[0].stage.solved_coefficients is not None:
            coefficients = join([package.stage.coefficients for package in packages], axis=0)
        return Stage(packages[0].expansion, join([package.weights for package in packages], axis=0), coefficients)

    def forward(self, x: Array, dtype: str) -> Array:
        """Inputs (n, r) -> all their outputs in turn, (r, M s)."""
        outputs = walk.forward(self._stages(dtype), x)
        return self._backend.xp.reshape(outputs, (len(self._cascades) * self._cascades[0].widths[-1], x.shape[-1])).mT
