"""First derivatives of a cascade's outputs by its inputs."""

from collections.abc import Sequence

from ..backends import Array
from . import walk
from .stage import Stage


def jacobian_of_chunk(stages: Sequence[Stage], x: Array) -> Array:
    """Inputs (n, r) -> (r, s, n)."""
    trace: walk.Trace = []
    seeds = output_seeds(stages[-1], walk.forward(stages, x, trace))
    _, by_inputs = walk.backward(stages, trace, seeds, to_inputs="each", keep_factors=False)
    return stages[0].expansion.backend.xp.permute_dims(by_inputs, (2, 0, 1))


def output_seeds(last: Stage, outputs: Array) -> Array:
    """The `last` package's sensitivity (s, n_out, r) for each of the s `outputs` in turn.

    So a shared cascade is walked back as if it had s copies.
    """
    backend, dtype = last.expansion.backend, last.weights.dtype
    ones, n_out = backend.xp.ones_like(outputs[:, :1, :]), last.weights.shape[1]
    if n_out == 1:
        return ones
    identity = backend.xp.eye(n_out, dtype=dtype, device=backend.device)
    return identity[:, :, None] * ones
