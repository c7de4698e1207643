"""What a pure function launches on CuPy, counted on the pretend GPUs."""

from importlib import import_module

import pytest

import polyharm as ph

from ..cases import regression
from ..conftest import needs_cupy_on_cpu
from ..cupy_on_cpu import counting
from .models import Recipe, case_of

pytestmark = needs_cupy_on_cpu


@pytest.mark.parametrize(
    ("recipe", "most_launches"),
    [
        (Recipe("spline", is_warped=True), 25),
        (Recipe("cascade", n_outputs=2, is_table=True), 60),
        (Recipe("trees", is_table=True), 90),
        (Recipe("patches"), 250),
    ],
    ids=lambda value: getattr(value, "kind", None),
)
def test_a_function_takes_few_launches_and_no_transfers(recipe, most_launches):
    case, gpu = case_of(recipe), ph.get_backend("cupy:1")
    function, rows = case.model.to(gpu).as_function(), gpu.asarray(case.rows, "float64")
    with counting() as counts:
        function(rows)
    assert (counts.downloads, counts.uploads) == (0, 0)
    assert counts.launches <= most_launches


def test_nvrtc_compiles_the_kernels_of_a_step_and_of_a_function():
    """g++ builds them for the pretend GPUs, and it accepts code that NVIDIA's compiler doesn't."""
    cupy, gpu, case = import_module("cupy"), ph.get_backend("cupy:1"), case_of(Recipe("trees", is_table=True))
    ph.train(ph.Cascade.from_widths([4, 3, 2], backend=gpu), *regression(60), epochs=1)
    case.model.to(gpu).as_function()(gpu.asarray(case.rows, "float64"))

    sources = import_module("tests.cupy_on_cpu.kernels").SOURCES
    ours = [source for source, name in sources.items() if "polyharm" in name]
    options = cupy._core.core.add_cupy_include_dirs(cupy._core.core.add_runtime_include_dirs(("--std=c++17",)))
    assert len(ours) >= 5
    for source in ours:
        machine_code, _ = cupy.cuda.compiler.compile_using_nvrtc(source, options, arch="90")
        assert machine_code
