"""What `save` does to the file that it replaces, and what `load` makes of an edited one."""

import json
import os
import pickle
import stat
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import polyharm as ph
from polyharm.records.container import read_tree, write_tree

from ..memory import peak_bytes
from .saved import FRAME, NAMES

CASCADE = ph.Cascade.from_widths([3, 2, 1])
NOBODY = 65534
as_root = pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="It changes owners")


def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link").symlink_to("real")
    ph.save(CASCADE, tmp_path / "link")
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o640
    assert ph.load(tmp_path / "real").widths == (3, 2, 1)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="It needs a pipe")
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="regular file"):
        ph.save(CASCADE, tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


@as_root
def test_a_replaced_file_keeps_its_owner(tmp_path):
    ph.save(CASCADE, tmp_path / "model")
    os.chown(tmp_path / "model", NOBODY, NOBODY)
    ph.save(CASCADE, tmp_path / "model")
    assert ((tmp_path / "model").stat().st_uid, (tmp_path / "model").stat().st_gid) == (NOBODY, NOBODY)


def test_permissions_are_respected_and_named():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path, user = Path(folder) / "model", os.geteuid()
        ph.save(CASCADE, path)
        os.chmod(path, 0)
        os.seteuid(user or NOBODY)  # root may do anything
        try:
            with pytest.raises(PermissionError):
                ph.save(CASCADE, path)
            with pytest.raises(PermissionError):
                ph.load(path)
        finally:
            os.seteuid(user)


HUGE_LABELS = {"type": "labels", "value": ["<U125000000", ["a", "b"]]}


@pytest.mark.parametrize("version", ["1", "2", "3"])
@pytest.mark.parametrize(
    "content",
    [
        "[" * 10**5 + "]" * 10**5,
        "{",
        "[]",
        '{"$array": "9"}',
        '{"kind": "checkpoint"}',
        '{"kind": "Cascade", "packages": [{"constellation": {"kind": "octahedron", "inputs": 1e9}}]}',
        json.dumps({"kind": "CascadeClassifier", "parameters": {}, "fitted": {"classes_": HUGE_LABELS}}),
        json.dumps({"kind": "CascadeClassifier", "parameters": {"loss": {"$type": "eval", "value": {}}}, "fit": {}}),
    ],
    ids=lambda content: content[:30],
)
def test_edited_content_is_refused_in_little_memory(tmp_path, version, content):
    metadata = {"polyharm": version, "content": content, "crc32": f"{zlib.crc32(content.encode()):08x}"}
    safetensors.numpy.save_file({}, tmp_path / "model", metadata)

    def attempt():
        with pytest.raises(ph.FileFormatError):
            ph.load(tmp_path / "model")

    assert peak_bytes(attempt) < 2**25


@pytest.fixture(scope="module")
def classifier():
    return ph.CascadeClassifier(n_points=8, hidden_widths=(3,), max_epochs=2, random_state=0).fit(FRAME, NAMES)


def test_labels_take_the_room_of_their_text_whatever_width_is_claimed(classifier, tmp_path):
    ph.save(classifier, tmp_path / "model")
    tree = read_tree(tmp_path / "model")
    tree["fit"]["predictor"]["classes"]["value"][0] = "<U125000000"
    write_tree(tmp_path / "model", tree)
    assert ph.load(tmp_path / "model").classes_.nbytes < 100


@pytest.mark.parametrize("part", ["scale", "centre"])
def test_arrays_that_do_not_match_are_refused(classifier, tmp_path, part):
    ph.save(classifier, tmp_path / "model")
    tree = read_tree(tmp_path / "model")
    predictor = tree["fit"]["predictor"]
    (predictor["output_map"] if part == "scale" else predictor["terms"][0]["scaling"])[part] = np.ones(7)
    write_tree(tmp_path / "model", tree)
    with pytest.raises(ph.FileFormatError, match="match"):
        ph.load(tmp_path / "model")


def test_a_users_own_attribute_is_left_out_of_a_file_and_kept_in_a_pickle(tmp_path):
    model = ph.CascadeClassifier(max_epochs=1, n_points=0).fit(FRAME, NAMES)
    model.note = {1, 2}
    ph.save(model, tmp_path / "model")
    assert not hasattr(ph.load(tmp_path / "model"), "note")
    assert pickle.loads(pickle.dumps(model)).note == {1, 2}


def test_a_pickle_names_no_inner_module_and_refuses_a_newer_version(classifier):
    pickled = pickle.dumps(classifier)
    for module in (b"polyharm.model", b"polyharm.predictor", b"polyharm.terms", b"polyharm.features"):
        assert module not in pickled
    state = classifier.__getstate__()
    state["$fit"]["version"] = 99
    with pytest.raises(ph.FileFormatError, match="upgrade"):
        ph.CascadeClassifier().__setstate__(state)
