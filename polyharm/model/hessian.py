"""Second derivatives of a cascade's outputs by its inputs. docs/method.md derives the formulas.

Every constellation is taken as a plain sum of kernels, in float64. A row's share is a few small matrix
products, so here the rows come first: (r, copies, ...).
"""

from collections.abc import Sequence

from ..backends import Array
from . import walk
from .chunking import Chunking
from .jacobian import output_seeds
from .kernel import SOFTENING
from .package import Package


class Hessians:
    """What the second derivatives of a chain of `packages` need, made ready on its backend.

    Attributes:
        chunking: The cut that bounds the memory of `of_chunk`.
    """

    def __init__(self, packages: Sequence[Package]) -> None:
        self._backend, self._dtype = packages[0].backend, packages[0].dtype
        self._stages = [package.stage for package in packages]
        self._sums = [_KernelSum(package) for package in packages]

        n, s = packages[0].n_inputs, packages[-1].copies * packages[-1].n_outputs
        offsets = n * packages[0].constellation.n_points
        for package in packages[1:]:
            offsets = max(offsets, package.copies * package.n_inputs * package.constellation.n_points)
        most_points = max(package.constellation.n_points for package in packages)
        width = max(offsets, s * n * max(most_points, n))
        # No product spans the rows, so nothing is gained from more of them than fit in cache.
        chunking = Chunking.plain(width, self._backend, depth=1)
        row_bytes = chunking.row_bytes + Chunking.of(self._stages, walks_back=s).row_bytes
        self.chunking = chunking._replace(row_bytes=row_bytes).within(self._backend.memory_limit)

    def of_chunk(self, x: Array, directions: Array | None = None) -> Array:
        """Inputs (n, r) -> (r, s, n, n), or (r, s, w, w) along each row's `directions` (r, w, n)."""
        trace: walk.Trace = []
        inputs = [x[None, ...]]
        for stage in self._stages:
            x = walk.forward([stage], x, trace)
            inputs.append(x)
        factors, _ = walk.backward(self._stages, trace, output_seeds(self._stages[-1], x))

        total = 0.0
        tangents = None if directions is None else self._backend.asarray(directions[:, None, ...], "float64")
        for position, kernel_sum in enumerate(self._sums):
            sensitivity = factors[position].sensitivity
            share, tangents = kernel_sum.differentiate(inputs[position], sensitivity, tangents)
            total += share
        return self._backend.asarray(_symmetric_part(total), self._dtype)


class _KernelSum:
    """A package as Σ λ φ(|x − c|²), over its points c."""

    def __init__(self, package: Package) -> None:
        self._backend = package.backend
        self._points = package.backend.asarray(package.constellation.points.T.copy(), "float64")  # (n_in, k)
        self._coefficients = package.stage.paper_coefficients  # (copies, n_out, k)
        self._b = package.constellation.kernel.b

    def differentiate(self, x: Array, sensitivity: Array, tangents: Array | None) -> tuple[Array, Array]:
        """This package's share of the Hessian (r, s, n, n), and the next one's `tangents`.

        Args:
            x: The package's inputs, (copies, n_in, r).
            sensitivity: G of its outputs, (s, n_out, r).
            tangents: Derivatives of `x` by the cascade's inputs, (r, copies, n, n_in). None if they are the same.
        """
        backend, xp = self._backend, self._backend.xp
        offsets = self._rows_first(x)[..., None] - self._points  # (r, copies, n_in, k)
        squared_distances = backend.column_dots(offsets, offsets) + SOFTENING
        slopes = xp.log(squared_distances) + (1 - self._b)  # φ′, and φ″ is 1 / m

        if tangents is None:
            projected = offsets
            metric = xp.eye(x.shape[-2], dtype=xp.float64, device=backend.device)
        else:
            projected = tangents @ offsets  # (r, copies, n, k)
            metric = tangents @ tangents.mT

        by_kernels = self._coefficients.mT @ backend.asarray(sensitivity, "float64")
        by_kernels = self._rows_first(by_kernels)[..., None, :]  # (r, s, 1, k)
        share = (projected * (4 * by_kernels / squared_distances)) @ projected.mT
        share += 2 * xp.sum(by_kernels * slopes, axis=-1, keepdims=True) * metric
        return share, (projected * (2 * slopes)) @ self._coefficients.mT

    def _rows_first(self, array: Array) -> Array:
        """(copies, m, r) -> (r, copies, m), in float64."""
        return self._backend.xp.permute_dims(self._backend.asarray(array, "float64"), (2, 0, 1))


def _symmetric_part(matrices: Array) -> Array:
    """Rounding leaves the products slightly unsymmetric."""
    return (matrices + matrices.mT) / 2
