"""A fitted model gives the same answers wherever it is embedded."""

import jax
import onnxruntime
import torch

import polyharm as ph

from .models import assert_answers, case_of, for_drawn_recipes


@for_drawn_recipes
def test_a_function_gives_the_models_answers(backend, recipe):
    case = case_of(recipe)
    model, rows = case.model.to(backend), backend.asarray(case.rows, "float64")
    for output in case.answers:
        found = model.as_function(output)(rows)
        assert backend.owns(found)
        assert_answers(case, output, backend.to_host(found))


@for_drawn_recipes
def test_jit_gives_the_models_answers(recipe):
    case = case_of(recipe)
    with jax.enable_x64():
        model = case.model.to("jax")
        found = jax.jit(lambda rows: {output: model.as_function(output)(rows) for output in case.answers})(case.rows)
    for output in case.answers:
        assert_answers(case, output, found[output])


@for_drawn_recipes
def test_an_exported_module_gives_the_models_answers_for_any_number_of_rows(recipe):
    case = case_of(recipe)
    has_deviation, rows = "deviation" in case.answers, torch.tensor(case.rows)
    module = ph.nn.CascadeModule(case.model, return_std=has_deviation)
    exported = torch.export.export(module, (rows[:5],), dynamic_shapes=({0: torch.export.Dim("rows")},)).module()
    for n_rows in 1, len(rows):
        with torch.no_grad():
            found = exported(rows[:n_rows])
        for output, tensor in zip(["prediction", "deviation"], found if has_deviation else [found], strict=False):
            assert_answers(case, output, tensor, n_rows)


@for_drawn_recipes
def test_onnxruntime_gives_the_models_answers_for_any_number_of_rows(tmp_path, recipe):
    case = case_of(recipe)
    ph.export_onnx(case.model, tmp_path / "model.onnx", outputs=list(case.answers))
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for n_rows in 1, len(case.rows):
        for output, found in zip(case.answers, session.run(list(case.answers), {"X": case.rows[:n_rows]}), strict=True):
            assert_answers(case, output, found, n_rows)
