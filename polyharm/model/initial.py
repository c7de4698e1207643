"""Starting values, as in the paper's sequel (arXiv 2512.19524)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .kernel import Kernel
from .octahedron import Octahedron


def starting_values(
    widths: Sequence[int], copies: int, kernel: Kernel, generator: np.random.Generator
) -> list[tuple[Octahedron, np.ndarray]]:
    """A constellation and values (copies, k, n_out) for each package of one copy's `widths`."""
    packages = []
    last = len(widths) - 2
    for position, (n_in, n_out) in enumerate(pairwise(widths)):
        octahedron = Octahedron(n_in, kernel=kernel)
        shape = (copies, octahedron.n_points, n_out)
        if position == last:
            values = np.zeros(shape)
        elif n_in == n_out:
            values = np.broadcast_to(octahedron.points, shape)  # near the identity, so deep chains train
        else:
            values = generator.uniform(-(n_in**-0.5), n_in**-0.5, shape)
        packages.append((octahedron, values))
    return packages
