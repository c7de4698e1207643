"""A cascade's record, and the pickles that hold it."""

import pickle
import pickletools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polyharm as ph
from polyharm.records import cascades
from polyharm.records.cascades import cascade_from, cascade_record
from polyharm.testing import assert_close

from ..cases import cases
from ..memory import peak_bytes

C = np.array([[0.0, 1], [1, 0], [-1, -1]])


def mixed_cascade():
    constellations = [ph.Octahedron(2), ph.Points(C, 0.1, kernel=ph.Kernel(6, 200)), ph.Joined(ph.Points(C, 0.2))]
    rng = np.random.default_rng(0)
    return ph.Cascade(ph.Package(each, rng.random((each.n_points, 2))) for each in constellations)


@given(data=st.data())
def test_pickles_keep_the_backend_and_the_outputs(backend, data):
    cascade, X, _ = data.draw(cases(backend))
    copy = pickle.loads(pickle.dumps(cascade))
    assert copy.backend == backend
    np.testing.assert_array_equal(copy(X), cascade(X))


def test_pickles_name_no_module_of_the_model():
    cascade = mixed_cascade()
    for item in (cascade, *cascade.packages, *(package.constellation for package in cascade.packages)):
        content = pickle.dumps(item)
        assert not [text for _, text, _ in pickletools.genops(content) if str(text).startswith("polyharm.model")]
        assert repr(pickle.loads(content)) == repr(item)
    assert pickle.loads(pickle.dumps(cascade.packages[0])).values.shape == (5, 2)


class OwnPoints(ph.Points):
    pass


def test_a_constellation_of_ones_own_is_pickled_whole():
    package = ph.Package(OwnPoints(C), np.eye(3))
    copy = pickle.loads(pickle.dumps(ph.Cascade([package])))
    assert type(copy.packages[0].constellation) is OwnPoints
    assert_close(copy(C), np.eye(3), 1e-9)


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(cascades, "PICKLE_VERSION", 2)
        content = pickle.dumps(mixed_cascade())
    with pytest.raises(ph.FileFormatError, match="upgrade"):
        pickle.loads(content)


def test_a_record_with_no_outputs_is_refused():
    (record,) = cascade_record(ph.Cascade.from_widths([2, 1]))
    with pytest.raises(ValueError, match="none of them empty"):
        cascade_from([record | {"weights": np.zeros((1, 0, 5))}], ph.get_backend("numpy"))


MISSING = object()


@pytest.mark.parametrize(
    ("position", "path", "value"),
    [
        (0, "constellation.inputs", 10**9),
        (0, "constellation.inputs", 2.0),
        (0, "constellation.kernel.b", 10**400),
        (0, "constellation.kernel.b", 1e308),
        (0, "constellation.kernel.c", "1000"),
        (0, "constellation.kernel", [10, 1000]),
        (0, "constellation", None),
        (0, "weights", MISSING),
        (0, "weights", [[[0.0] * 5] * 2]),
        (0, "weights", np.zeros((2, 5))),
        (0, "weights", np.zeros((1, 2, 4))),
        (0, "weights", np.zeros((1, 3, 5))),
        (0, "weights", np.zeros((0, 10**9, 5))),
        (0, "weights", np.zeros((1, 2, 5), np.int64)),
        (0, "weights", np.zeros((1, 2, 5), np.float32)),
        (1, "constellation.kind", "cube"),
        (1, "constellation.points", np.zeros((0, 10**9))),
        (1, "constellation.points", np.full((3, 2), np.nan)),
        (1, "constellation.points", [[0, 1], [1, 0], [2, 2]]),
        (1, "constellation.sigma2", -1),
        (1, "coefficients", MISSING),
        (1, "coefficients", np.zeros((1, 1, 3))),
        (2, "coefficients", np.zeros((1, 2, 8), np.float32)),
    ],
    ids=lambda item: repr(item)[:30] if isinstance(item, str) else "",
)
def test_a_damaged_record_is_refused_in_little_memory(position, path, value):
    records = cascade_record(mixed_cascade())
    *parents, name = path.split(".")
    damaged = records[position]
    for parent in parents:
        damaged = damaged[parent]
    if value is MISSING:
        del damaged[name]
    else:
        damaged[name] = value

    def attempt():
        with pytest.raises(ValueError, match=r"\w"):
            cascade_from(records, ph.get_backend("numpy"))

    assert peak_bytes(attempt) < 2**20
