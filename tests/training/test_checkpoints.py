"""`train`'s checkpoints."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import polyharm as ph
from polyharm.records.container import read_tree, write_tree
from polyharm.training import State
from polyharm.training.callbacks import EarlyStopping
from polyharm.training.losses import Huber, Loss, LossTerms
from polyharm.training.run.recorder import plain_state
from polyharm.training.samplers import Stratified
from polyharm.training.schedules import ScheduledAlpha

from ..cases import flat, regression
from ..interrupts import interrupt_at
from ..paths import ROOT

X, Y = regression(150, 3, 2)
GRADIENTS = np.where(np.arange(150)[:, None, None] % 9, np.nan, np.ones((150, 2, 3)))


class Scaled(Loss):
    """A user's loss, with an attribute and no repr."""

    def __init__(self, factor):
        self.factor = factor

    def evaluate(self, xp, outputs, targets):
        return LossTerms(*(self.factor * term for term in Huber().evaluate(xp, outputs, targets)))


def start():
    return ph.Cascade.from_widths([3, 4, 2])


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": ph.GaussNewton(sample=0.6), "dropout": 0.1, "sampler": Stratified(Y[:, 0] > 0.5)},
        {"optimizer": ph.SGD(0.01, adam=True), "average": True, "early_stopping": EarlyStopping(9, slowdown=0.5)},
        {"optimizer": ph.SGD(30.0), "average": True, "recover": True},
        {"optimizer": ph.GaussNewton(ph.AdaptiveAlpha(1e-4), shared="all"), "gradients": GRADIENTS},
        {"optimizer": ph.GaussNewton(ph.AdaptiveAlpha(1e-4), shared="all"), "batch_size": 150, "epochs": 12},
    ],
)
@pytest.mark.parametrize("call", [0, 4, 10])
def test_an_interrupted_run_resumes_to_the_same_values(tmp_path, monkeypatch, options, call):
    def run(**extra):
        cascade = ph.Cascade.from_widths([3, 4, 2], outputs="shared")
        return ph.train(cascade, X, Y, validation=(X, Y), **({"batch_size": 40, "epochs": 4} | options), **extra)

    expected = run()
    interrupt_at(monkeypatch, type(options["optimizer"]), call)
    with pytest.raises(ph.TrainingInterrupted) as interruption:
        run(checkpoint=tmp_path / "run")
    assert interruption.value.result.steps == call
    np.testing.assert_array_equal(flat(ph.load(tmp_path / "run")), flat(interruption.value.result.cascade))
    resumed = run(checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(flat(resumed.cascade), flat(expected.cascade))
    np.testing.assert_array_equal(*([record["loss"] for record in run.history] for run in (resumed, expected)))
    assert resumed.recoveries == expected.recoveries
    assert plain_state(resumed.state) == plain_state(expected.state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"T": np.r_[Y[:-1], -Y[-1:]]}, "data"),
        ({"batch_size": 41}, "batches"),
        ({"optimizer": ph.GaussNewton(3.0)}, "optimizer"),
        ({"gradients": GRADIENTS}, "data"),
        ({"optimizer": ph.GaussNewton(loss=Huber(9.0))}, "optimizer"),
        ({"state": State(step=1)}, "settings"),
        ({"cascade": ph.Cascade.from_widths([3, 4, 2], kernel=ph.Kernel(10, 800))}, "constellations"),
        ({"seed": 1}, "settings"),
        ({"cascade": ph.Cascade.from_widths([3, 4, 2], seed=1)}, "starting values"),
    ],
)
def test_resuming_another_run_is_refused(tmp_path, change, message):
    call = {
        "cascade": ph.Cascade.from_widths([3, 4, 2]),
        "X": X,
        "T": Y,
        "batch_size": 40,
        "checkpoint": tmp_path / "run",
    }
    ph.train(**call, steps=3)
    with pytest.raises(ValueError, match=message):
        ph.train(**call | change)
    longer = ph.train(**call, epochs=2)
    np.testing.assert_array_equal(flat(longer.cascade), flat(ph.train(**call | {"checkpoint": None}, epochs=2).cascade))


KILLER = """
import os, signal, sys, time
import numpy as np
import polyharm as ph
from tests.cases import flat, regression

def run(**options):
    cascade = ph.Cascade.from_widths([3, 40, 40, 2])
    return ph.train(cascade, *regression(150, 3, 2), batch_size=16, progress=False, **options)

path, rng = sys.argv[1], np.random.default_rng(0)
checkpoint = ph.Checkpoint(path, seconds=0)
run(steps=1, checkpoint=checkpoint)
for _ in range(100):
    saved = os.stat(path).st_mtime_ns
    if not (child := os.fork()):
        run(steps=10**9, checkpoint=checkpoint)
    while os.stat(path).st_mtime_ns == saved:
        time.sleep(1e-3)
    time.sleep(rng.random() * 0.01)
    os.kill(child, signal.SIGKILL)
    os.wait()
    ph.load(path)
steps = run(steps=1, checkpoint=checkpoint).steps + 5
assert steps > 100
assert (flat(run(steps=steps, checkpoint=checkpoint).cascade) == flat(run(steps=steps).cascade)).all()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks, to restart quickly")
def test_100_kills_during_saves_leave_a_checkpoint_that_resumes(tmp_path):
    subprocess.run([sys.executable, "-c", KILLER, tmp_path / "run"], check=True, timeout=120, cwd=ROOT)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda a: ph.SGD(lambda n: 0.1 / (1 + a * n)), "schedule"),
        (lambda a: ph.GaussNewton(ScheduledAlpha(2.0, lambda n: 1 if n < 3 else a)), "schedule"),
        (lambda a: ph.GaussNewton(loss=Scaled(a)), "optimizer"),
    ],
)
def test_a_users_own_schedule_or_loss_must_be_the_same(tmp_path, build, message):
    def run(parameter, steps, checkpoint=tmp_path / "run"):
        return ph.train(start(), X, Y, optimizer=build(parameter), steps=steps, checkpoint=checkpoint)

    run(1, 5)
    with pytest.raises(ValueError, match=message):
        run(2, 9)
    np.testing.assert_array_equal(flat(run(1, 9).cascade), flat(run(1, 9, None).cascade))


class Unsized:
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return iter(self.batches)


@pytest.mark.parametrize("wrap", [list, Unsized])
@pytest.mark.parametrize("steps", [2, 3, 7])
def test_batches_that_are_read_again_resume_where_they_were(tmp_path, wrap, steps):
    batches = wrap([(X[i::3], Y[i::3]) for i in range(3)])
    ph.train(start(), batches, steps=steps, checkpoint=tmp_path / "run")
    resumed, expected = (ph.train(start(), batches, epochs=4, checkpoint=path) for path in (tmp_path / "run", None))
    assert [record["step"] for record in resumed.history] == [3, 6, 9, 12]
    np.testing.assert_array_equal(flat(resumed.cascade), flat(expected.cascade))


@pytest.mark.parametrize(
    "damage",
    [
        lambda tree: tree.pop("settings"),
        lambda tree: tree["progress"].pop("position"),
        lambda tree: tree["latest"][0].update(weights=np.ones((1, 2, 3), np.float32)),
    ],
)
def test_a_checkpoint_that_is_not_whole_is_named(tmp_path, damage):
    ph.train(start(), X, Y, steps=1, checkpoint=tmp_path / "run")
    tree = read_tree(tmp_path / "run")
    damage(tree)
    write_tree(tmp_path / "run", tree)
    with pytest.raises(ph.FileFormatError, match="run"):
        ph.train(start(), X, Y, steps=2, checkpoint=tmp_path / "run")


def test_a_state_pickled_without_ratios_opens(monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(State, "__getstate__", lambda state: [3, 4, 0.5, ()])
        pickled = pickle.dumps(State())
    assert pickle.loads(pickled) == State(3, 4, 0.5)
