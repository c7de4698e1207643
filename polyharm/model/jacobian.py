"""First derivatives of a cascade's outputs by its inputs."""

from collections.abc import Sequence

from ..backends import Array
from . import walk
from .stage import Stage


def jacobian_of_chunk(stages: Sequence[Stage], x: Array) -> Array:
    """Inputs (n, r) -> (r, s, n)."""
    trace: walk.Trace = []
    walk.forward(stages, x, trace)
    seeds = output_seeds(stages[-1], x.shape[-1])
    _, by_inputs = walk.backward(stages, trace, seeds, to_inputs="each", keep_factors=False)
    return stages[0].expansion.backend.xp.permute_dims(by_inputs, (2, 0, 1))


def output_seeds(last: Stage, n_rows: int) -> Array:
    """The `last` package's sensitivity (s, n_out, r) for each of the s outputs in turn.

    So a shared cascade is walked back as if it had s copies.
    """
    backend, dtype = last.expansion.backend, last.weights.dtype
    copies, n_out, _ = last.weights.shape
    if n_out == 1:
        return backend.xp.ones((copies, 1, n_rows), dtype=dtype, device=backend.device)
    identity = backend.xp.eye(n_out, dtype=dtype, device=backend.device)
    return backend.xp.broadcast_to(identity[:, :, None], (n_out, n_out, n_rows))
