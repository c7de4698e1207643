"""The cascade that an estimator starts from."""

from collections.abc import Sequence

import numpy as np

from ...backends import Array, Backend
from ...model import Cascade, Joined, Octahedron, Package, Points
from ...model.constellation import Constellation
from ...training.clustering import kmeans

# Rows have a norm near 1. Beyond about this, the kernel matrix can be close to singular.
_FARTHEST_POINT = 6.0


def points_from(
    backend: Backend, rows: Array, n_points: int, sigma2: float, generator: np.random.Generator, *, confine: bool
) -> Points:
    """k-means centres of scaled rows. With `confine`, those of outliers are drawn in."""
    centres = backend.to_host(kmeans(backend, rows, n_points, generator))
    if confine:
        centres = centres / np.maximum(np.linalg.norm(centres, axis=1, keepdims=True) / _FARTHEST_POINT, 1)
    return Points(centres, sigma2)


def starting_cascade(
    first: Constellation,
    widths: Sequence[int],
    outputs: str,
    generator: np.random.Generator,
    dtype: str,
    backend: Backend,
    gain: float,
) -> Cascade:
    """The first package starts as a random linear map that multiplies lengths by `gain`, and the rest as in the paper.

    Args:
        widths: The hidden widths, then the number of outputs.
    """
    copies = widths[-1] if outputs == "independent" else 1
    if len(widths) == 1:
        values = np.zeros((copies, first.n_points, widths[0] // copies))
        return Cascade([Package(first, values, dtype=dtype, backend=backend)])
    n, width = first.n_inputs, widths[0]
    tall = np.linalg.qr(generator.standard_normal((copies, max(n, width), min(n, width)))).Q
    linear = gain * (tall * (n / width) ** 0.5 if n >= width else tall.mT)
    if isinstance(first, Octahedron | Joined):
        # C is rows of ±I, too many to write out for wide inputs. Joined points start with no detail.
        values = np.zeros((copies, first.n_points, width))
        values[:, 1 : 2 * n + 1] = np.concat([-linear, linear], axis=1)
    else:
        values = first.points @ linear
    rest = Cascade.from_widths(widths, outputs=outputs, dtype=dtype, seed=generator, backend=backend)
    return Cascade([Package(first, values, dtype=dtype, backend=backend), *rest.packages])
