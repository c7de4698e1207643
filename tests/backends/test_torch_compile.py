"""The CUDA backend's use of torch.compile, on CPU tensors and with a stand-in for the code generator."""

from functools import partial

import pytest
import torch

from polyharm.backends.torch_compile import compiled


def fused_with(generate_code, monkeypatch):
    def scaled_logarithm(xp, x, scale):
        return xp.log(x) * scale

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=generate_code))
    return compiled(scaled_logarithm)


def test_a_compiler_that_fails_fails_no_call_and_is_tried_once(monkeypatch):
    attempts = []

    def no_c_compiler(graph, _inputs):
        attempts.append(graph)
        raise RuntimeError("Failed to find C compiler")

    fused = fused_with(no_c_compiler, monkeypatch)
    for rows in (255, 256, 300):
        x = torch.full((3, rows), 2.0)
        assert torch.equal(fused(x, x), x.log() * x)
    assert len(attempts) == 1


def test_layouts_past_the_compilers_limit_are_compiled_once_each(monkeypatch):
    graphs = []

    def as_traced(graph, _inputs):
        graphs.append(graph)
        return graph

    fused = fused_with(as_traced, monkeypatch)
    with pytest.raises(RuntimeError, match="size of tensor"):  # a caller's mistake doesn't turn compiling off
        fused(torch.ones(3, 256), torch.ones(2, 256))
    graphs.clear()
    leading_shapes = [(), (1,), (3,), (1, 3), (2, 1), (2, 3)]
    for rows in (256, 300):
        for dtype in (torch.float32, torch.float64):
            for leading in leading_shapes:
                x = torch.full((*leading, rows), 2.0, dtype=dtype)
                assert torch.equal(fused(x, x + 1), x.log() * 3)
    assert len(graphs) == 12 > torch._dynamo.config.recompile_limit
