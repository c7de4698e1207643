"""The layers' imports, and the code in the README, the docs and the examples."""

import ast
import graphlib
import gzip
import hashlib
import re

import matplotlib
import numpy as np
import pytest
from sklearn.datasets import load_digits

from examples.higgs import convert
from examples.image_data import MNIST_MD5, download

from .paths import ROOT
from .scripts import percentages, run

matplotlib.use("agg")
LAYERS = ["backends", "model", "splines", "records", "training", "features", "terms", "data", "uncertainty"]
LAYERS += ["predictor", "learners", "selection", "estimators", "next_runs"]


def imports(path):
    """The absolute names of the modules that a source file imports."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) + 1 - node.level]] if node.level else []
            yield from ([*base, *(node.module.split(".") if node.module else []), alias.name] for alias in node.names)


def test_imports_run_one_way():
    for path in (ROOT / "polyharm").rglob("*.py"):
        layer = path.relative_to(ROOT / "polyharm").parts[0]
        for top, *rest in imports(path):
            if top == "polyharm" and layer in LAYERS:
                assert rest[0] in [*LAYERS[: LAYERS.index(layer) + 1], "errors", "_checks"], path
            assert top != "sklearn" or layer in LAYERS[LAYERS.index("features") :], path
            assert top not in ("torch", "cupy", "jax") or layer in ("backends", "nn", "distributed.py"), path


def python_blocks(page):
    """A page's Python blocks, but for those titled with what they need."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if python_blocks(page)],
    ids=lambda page: page.name,
)
def test_the_code_on_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(python_blocks(page)), encoding="utf-8")
    run(tmp_path / "page.py", cwd=tmp_path)


def test_digits(tmp_path):
    assert min(percentages(run("digits.py", cwd=tmp_path))) > 97


def test_mnist_on_enlarged_digits(tmp_path):
    pixels, labels = load_digits(return_X_y=True)
    images = np.pad(np.kron(15 * pixels.reshape(-1, 8, 8), np.ones((3, 3))), [(0, 0), (2, 2), (2, 2)])
    for name, array in zip(MNIST_MD5, [images[:600], labels[:600], images[600:], labels[600:]], strict=True):
        (tmp_path / name).write_bytes(
            gzip.compress(bytes(16 if "images" in name else 8) + array.astype(np.uint8).tobytes())
        )
    assert percentages(run("mnist.py", "--data", tmp_path, "--epochs", 8, cwd=tmp_path))[0] > 80
    assert (tmp_path / "mnist.png").exists()


def test_a_download_is_kept_only_with_its_checksum(tmp_path):
    (tmp_path / "file").write_bytes(b"right")
    url, folder = tmp_path.as_uri() + "/", tmp_path / "cache"
    with pytest.raises(SystemExit, match="wrong checksum"):
        download(folder, url, {"file": "0"})
    assert not list(folder.iterdir())
    (folder / "file").write_bytes(b"rig")
    assert (download(folder, url, {"file": hashlib.md5(b"right").hexdigest()}) / "file").read_bytes() == b"right"


def test_coefficients(tmp_path):
    on_coefficients, _, gauss_newton = percentages(run("coefficients.py", "--steps", 8, cwd=tmp_path))
    assert on_coefficients < 50 < gauss_newton


def test_the_pipeline_on_numpy(tmp_path):
    assert float(re.search(r"error: ([\d.]+)", run("cupy_pipeline.py", "--cpu", "--rows", 500, cwd=tmp_path))[1]) < 0.5


def test_higgs_resumes(tmp_path, rng):
    features = rng.standard_normal((300, 28))
    np.savetxt(tmp_path / "rows.csv.gz", np.c_[features[:, 0] > 0, features], delimiter=",")
    options = ["rows.csv.gz", "--test-rows", 100, "--batch-size", 100]
    run("higgs.py", *options, "--epochs", 1, cwd=tmp_path)
    resumed = run("higgs.py", *options, "--epochs", 3, cwd=tmp_path)
    assert resumed == run("higgs.py", *options, "--epochs", 3, "--work", "other", cwd=tmp_path)
    assert float(resumed.split()[-1]) > 0.8


def test_higgs_skips_blank_lines_and_names_bad_ones(tmp_path):
    row, source = "1" + ",0.5" * 28, tmp_path / "rows.csv"
    source.write_bytes(f"{row}\r\n  \r\n,,,\r\n{row}".encode())
    convert(source, tmp_path / "table")
    assert np.fromfile(tmp_path / "table", np.float32).tolist() == 2 * [1, *[0.5] * 28]
    for text, message in [("", "no rows"), (f"{row}\n\n{row[:-3]}NA", "line 3.*'NA'"), (f"{row},1", "30 columns")]:
        source.write_text(text)
        with pytest.raises(SystemExit, match=message):
            convert(source, tmp_path / "other")


def test_no_module_imports_itself_in_a_circle():
    def name_of(path):
        return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")

    paths = {name_of(path): path for path in (ROOT / "polyharm").rglob("*.py")}
    graph = {}
    for name, path in paths.items():
        # An import names a module, or something in one.
        targets = {".".join(parts) if ".".join(parts) in paths else ".".join(parts[:-1]) for parts in imports(path)}
        graph[name] = (targets & paths.keys()) - {name, "polyharm"}
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, with the circle
