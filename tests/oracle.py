"""The paper's equations, one to a line, in torch: the tests' oracle and the benchmarks' baseline.

It shares no code with polyharm. Batches are (copies, rows, features).
"""

import torch


class Layer:
    """A package with explicit C, U and Λ."""

    def __init__(self, points, values, *, sigma2=0.0, b=10.0, c=1000.0):
        self.b, self.c = b, c
        self.C = points.double()
        self.C_norms = self.C.square().sum(1)
        system = self.expand(self.C)[0] + sigma2 * torch.eye(len(points), device=points.device).double()  # (9)
        self.U = torch.linalg.inv(system).to(values)  # (10)
        self.C, self.C_norms = self.C.to(values), self.C_norms.to(values)
        self.set_values(values.clone())

    def set_values(self, Y):
        self.Y, self.Lambda = Y, self.U @ Y  # (11)

    def expand(self, X):
        """K and Θ."""
        M = (X @ self.C.T).mul_(-2).add_(self.C_norms).add_(X.square().sum(-1, keepdim=True))  # (1)
        Theta = M.clamp_(min=1e-30).log().add_(1 - self.b)  # (6)
        return (Theta - 1).mul_(M).add_(self.c), Theta  # (32)

    def pull_back(self, X, Theta, G):
        Psi = (G @ self.Lambda.mT).mul_(Theta)  # (7)
        return 2 * (X * Psi.sum(-1, keepdim=True) - Psi @ self.C)  # (8), doubled


class Joined(Layer):
    """The sum of two `Layer`s, with their points, values and bases side by side."""

    def __init__(self, parts):
        self.b, self.c = parts[0].b, parts[0].c
        self.C, self.C_norms = torch.cat([part.C for part in parts]), torch.cat([part.C_norms for part in parts])
        self.U = torch.block_diag(*(part.U for part in parts))
        self.set_values(torch.cat([part.Y for part in parts], dim=-2))


def _layer(constellation, Y):
    if hasattr(constellation, "parts"):
        values = Y.split([part.n_points for part in constellation.parts], dim=-2)
        return Joined([_layer(*pair) for pair in zip(constellation.parts, values, strict=True)])
    points, kernel = torch.tensor(constellation.points, device=Y.device), constellation.kernel
    return Layer(points, Y, sigma2=constellation.sigma2, b=kernel.b, c=kernel.c)


class Oracle:
    """A cascade of `Layer`s."""

    def __init__(self, cascade, dtype=torch.float64, device="cpu"):
        self.layers = []
        for package, values in zip(cascade.packages, cascade.values, strict=True):
            Y = torch.tensor(cascade.backend.to_host(values), dtype=dtype, device=device).contiguous()
            self.layers.append(_layer(package.constellation, Y))

    def __call__(self, X):
        for layer in self.layers:
            X = layer.expand(X)[0] @ layer.Lambda  # (5)
        return X.permute(1, 0, 2).flatten(1)

    def first_basis(self, X):
        return self.layers[0].expand(X)[0] @ self.layers[0].U  # (13)

    def step(self, first_H, T, alpha):
        """The paper's step for independent copies, in place. Returns β (r, s)."""
        X = first_H @ self.layers[0].Y  # (14)
        Hs, kept = [first_H], []
        for layer in self.layers[1:]:
            K, Theta = layer.expand(X)
            Hs.append(K @ layer.U)  # (13)
            kept.append((layer, X, Theta))
            X = K @ layer.Lambda
        Gs = [torch.ones_like(X)]
        for layer, inputs, Theta in reversed(kept):
            Gs.insert(0, layer.pull_back(inputs, Theta, Gs[0]))

        system = alpha * torch.eye(len(T), dtype=T.dtype, device=T.device).repeat(len(X), 1, 1)
        for H, G in zip(Hs, Gs, strict=True):
            system.addcmul_(H @ H.mT, G @ G.mT)  # (29)
        beta = 2 * torch.cholesky_solve(T.T[:, :, None] - X, torch.linalg.cholesky(system))  # (30)
        for layer, H, G in zip(self.layers, Hs, Gs, strict=True):
            layer.set_values(layer.Y.add_(H.mT @ (G * (beta / 2))))  # (31)
        return beta[:, :, 0].T
