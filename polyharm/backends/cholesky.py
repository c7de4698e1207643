"""What `Backend.cholesky` returns."""

import math
from typing import Any

import array_api_compat
import numpy as np


class Cholesky:
    """A stack of symmetric matrices A, (c, n, n), that is ready to solve with.

    This generic form keeps the matrices: the standard has no triangular solve, so a kept factor would save nothing.
    A tuned backend keeps the factors, and overrides `__call__` and `factor_diagonals`.
    """

    def __init__(self, xp: Any, matrices: Any) -> None:
        self.xp = xp
        self.matrices = matrices

    def __call__(self, right: Any) -> Any:
        """A⁻¹ `right`, for `right` of shape (c, n, m), which is not changed."""
        try:
            return self.xp.linalg.solve(self.matrices, right)
        except np.linalg.LinAlgError:
            return right * math.nan

    def energies(self, right: Any) -> Any:
        """bᵀ A⁻¹ b for each column b of `right` (c, n, m), as (c, m)."""
        return self.xp.sum(right * self(right), axis=1)

    def factor_diagonals(self) -> Any:
        """The diagonal of each L in A = LLᵀ, (c, n). It holds NaN where A is not positive definite."""
        diagonals = []
        for matrix in self.xp.unstack(self.matrices):
            try:
                factor = self.xp.linalg.cholesky(matrix)
            except np.linalg.LinAlgError:
                factor = matrix * math.nan
            diagonals.append(self.xp.linalg.diagonal(factor))
        return self.xp.stack(diagonals)

    def log_determinant(self) -> Any:
        """log det A, (c,). It is NaN where A is not positive definite."""
        return 2 * self.xp.sum(self.xp.log(self.factor_diagonals()), axis=-1)

    def inverse(self) -> Any:
        """A⁻¹, (c, n, n)."""
        shape, device = self.matrices.shape, array_api_compat.device(self.matrices)
        identity = self.xp.eye(shape[-1], dtype=self.matrices.dtype, device=device)
        return self(self.xp.broadcast_to(identity, shape))
