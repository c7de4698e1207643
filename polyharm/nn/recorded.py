"""A cascade in operations that torch records, so that it can take derivatives of any order."""

from collections.abc import Sequence

import torch

from ..backends import Backend
from ..model import Cascade
from ..model.constellation import Constellation
from ..model.kernel import SOFTENING

# Its arrays have twice the width and twice the bytes of the closed form's.
_SHORTER_CHUNKS = 4


class RecordedCascade:
    """The chain K U Y (5), (11), in float64. Its distances are softened as in `Cascade.hessian`.

    Args:
        cascade: It gives the constellations, and lies on a torch backend.
    """

    def __init__(self, cascade: Cascade) -> None:
        self._by_row = cascade.by_row
        self._chunk_rows = max(1, cascade.chunking.chunk_rows // _SHORTER_CHUNKS)
        self._packages = [_RecordedPackage(package.constellation, cascade.backend) for package in cascade.packages]

    def __call__(self, X: torch.Tensor, values: Sequence[torch.Tensor]) -> torch.Tensor:
        """Rows (r, n), and each package's Y (copies, k, n_out) -> outputs (r, s), in the values' dtype."""
        outputs = []
        for chunk in X.split(self._chunk_rows):
            x = chunk.double().mT
            for package, own_values in zip(self._packages, values, strict=True):
                x = package(x, own_values.double())
            outputs.append(self._by_row(x))
        return torch.cat(outputs).to(values[0].dtype)


class _RecordedPackage:
    def __init__(self, constellation: Constellation, backend: Backend) -> None:
        points = backend.asarray(constellation.points, "float64")
        # Distances by the cosine rule cancel unless the points are centred.
        self._centre = points.mean(dim=0)[:, None]
        points = points - self._centre.mT
        norms = points.square().sum(dim=1, keepdim=True)
        self._cosine_rule = torch.cat([-2 * points, torch.ones_like(norms), norms], dim=1)
        self._kernel = constellation.kernel

        expansion = constellation.on(backend, "float64")
        identity = torch.eye(constellation.n_points, dtype=torch.float64, device=backend.device)
        self._inverse = expansion.paper_coefficients(expansion.coefficients(expansion.from_paper(identity)))  # (10)

    def __call__(self, x: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Inputs (..., n, r) -> outputs (copies, n_out, r)."""
        x = x - self._centre
        norms = (x * x).sum(dim=-2, keepdim=True)
        squared_distances = self._cosine_rule @ torch.cat([x, norms, torch.ones_like(norms)], dim=-2)  # (1)
        # Rounding can take a distance below zero. Clamping it would hide its derivatives too.
        softened = squared_distances + (SOFTENING - squared_distances.detach().clamp(max=0))
        coefficients = values.mT @ self._inverse
        constant = self._kernel.c * coefficients.sum(dim=-1, keepdim=True)
        return coefficients @ (softened * (softened.log() - self._kernel.b)) + constant  # (4), (5)
