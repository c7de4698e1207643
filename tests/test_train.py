import itertools

import numpy as np
import pytest
from sklearn.datasets import load_digits

import polyharm as ph
from examples.image_data import signs
from polyharm.testing import assert_close
from polyharm.training.callbacks import EarlyStopping, StopAt, WithinEpsilon, accuracy
from polyharm.training.samplers import InOrder

from .cases import flat, regression

X, T = regression(230)


def start(**options):
    return ph.Cascade.from_widths([4, 8, 8, 2], **options)


def test_training_learns_on_every_backend(backend):
    data = [backend.asarray(array, "float32") for array in (X, T)]
    result = ph.train(start(backend=backend), *data, batch_size=50, epochs=8, validation=regression(99, seed=5))
    assert [record["step"] for record in result.history] == list(range(5, 45, 5))
    assert result.history[-1]["validation_loss"] < 0.25 * (T**2).sum(1).mean()
    assert_close(flat(result.cascade), flat(ph.train(start(), X, T, batch_size=50, epochs=8).cascade), 1e-3)


def test_an_epoch_is_its_steps_and_keeps_the_short_last_batch():
    cascade, optimizer = start(dtype="float64"), ph.GaussNewton(3.0)
    result = ph.train(cascade, X, T, optimizer=optimizer, batch_size=100, epochs=2, sampler=InOrder())
    for first in [0, 100, 200] * 2:
        cascade, _ = optimizer.step(cascade, X[first : first + 100], T[first : first + 100])
    assert_close(flat(result.cascade), flat(cascade), 1e-10)


def test_a_seed_fixes_the_result():
    first, again, other = (flat(ph.train(start(), X, T, batch_size=64, epochs=2, seed=s).cascade) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("shared", ["random", "objective"])
def test_a_shared_cascade_learns(shared):
    result = ph.train(start(outputs="shared"), X, T, optimizer=ph.GaussNewton(shared=shared), batch_size=50, epochs=20)
    assert result.history[-1]["loss"] < 0.3 * result.history[0]["loss"]


@pytest.mark.parametrize("loss", ["squared", "squared_hinge", "huber", "kl", "cross_entropy"])
def test_every_loss_learns_digits(loss):
    pixels, labels = load_digits(return_X_y=True)
    pixels, targets = (pixels - pixels.mean(0)) / 32, signs(labels)
    targets = (targets + 1) / 2 if loss in ("kl", "cross_entropy") else targets
    result = ph.train(
        ph.Cascade.from_widths([64, 16, 10]), pixels, targets, optimizer=ph.GaussNewton(loss=loss), epochs=4
    )
    assert accuracy(result.cascade(pixels), targets) > 0.97


def test_500_packages_train():
    pixels, labels = load_digits(return_X_y=True)
    pixels, targets = (pixels[:200] - pixels.mean(0)) / 32, np.where(labels[:200] < 5, 1.0, -1.0)
    cascade = ph.Cascade.from_widths([64, *[25] * 499, 1])
    history = ph.train(cascade, pixels, targets, optimizer=ph.GaussNewton(200.0), batch_size=100, epochs=10).history
    assert history[-1]["loss"] < 0.9 * history[0]["loss"]


def test_callbacks_metrics_and_the_progress_bar(capsys):
    seen = []
    result = ph.train(
        start(), X, T, validation=(X, T), metrics={"rows": lambda out, _: out.shape[0]}, progress=True,
        callbacks=[seen.append, lambda run: len(run.history) == 3],
    )  # fmt: skip
    assert (result.stopped, [run.steps for run in seen]) == ("callback", [1, 2, 3])
    assert result.history[-1]["validation_rows"] == len(X)
    assert result.history[-1]["validation_loss"] == pytest.approx(
        ((result.cascade(X) - T) ** 2).sum(1).mean(), rel=1e-4
    )
    assert "3/10" in capsys.readouterr().err


def test_streams_end_on_a_budget_or_when_they_run_out():
    def endless():
        return (regression(20, seed=seed) for seed in itertools.count())

    by_steps = ph.train(start(), endless(), steps=130)
    assert (by_steps.stopped, [record["step"] for record in by_steps.history]) == ("steps", [100, 130])
    finite = ph.train(start(), itertools.islice(endless(), 130))
    assert finite.stopped == "data"
    np.testing.assert_array_equal(flat(finite.cascade), flat(by_steps.cascade))
    assert ph.train(start(), endless(), seconds=0.05).stopped == "seconds"


def test_a_stream_that_drifts_has_not_diverged():
    batches = [(X, T if step < 3 else -T) for step in range(20)]
    assert_close(ph.train(start(), batches).cascade(X), -T, 0.3)


def test_early_stopping_keeps_the_best_cascade():
    rule = EarlyStopping(patience=2, slowdown=0.5)
    result = ph.train(start(), X, T, epochs=50, validation=(X, -T), early_stopping=rule)
    assert (result.stopped, len(result.history), result.state.pace) == ("early_stopping", 3, 0.25)
    assert ((result.cascade(X) + T) ** 2).sum(1).mean() == pytest.approx(result.history[0]["validation_loss"], rel=1e-4)


def test_the_epsilon_criterion():
    outputs, one_hot = np.array([[0.95, 0.05, 0], [0.6, 0.4, 0], [0, 1, 0.0]]), np.eye(3)[[0, 0, 0]]
    shares = [
        WithinEpsilon(e, exclusive, softmax=False)(outputs, one_hot)
        for e, exclusive in [(0.1, False), (0.9, False), (0.9, True)]
    ]
    assert shares == [1 / 3, 2 / 3, 1 / 3]
    rows = np.eye(3)
    result = ph.train(
        ph.Cascade.from_widths([3, 3]), rows, rows, optimizer=ph.GaussNewton(loss="kl"), epochs=99,
        validation=(rows, rows), metrics={"within": WithinEpsilon(0.1)}, callbacks=[StopAt("validation_within", 1)],
    )  # fmt: skip
    assert result.stopped == "callback"
    assert result.history[0]["validation_within"] < 1


@pytest.mark.parametrize("optimizer", [ph.SGD(1e6), ph.SGD(10.0, momentum=0), ph.GaussNewton(1e-7)], ids=repr)
def test_divergence_raises_with_the_last_good_cascade(optimizer):
    noise = np.random.default_rng(0).standard_normal(T.shape)
    with pytest.raises(ph.TrainingError, match="alpha") as failure:
        ph.train(start(), X, noise, optimizer=optimizer, batch_size=50, epochs=3)
    assert ((failure.value.cascade(X) - noise) ** 2).sum(1).mean() < 4


def test_a_last_step_that_diverges_is_no_success():
    with pytest.raises(ph.DivergenceError, match="diverged"):
        ph.train(start(), X, T, optimizer=ph.SGD(50.0), steps=1)


def test_a_run_can_recover_from_bad_steps():
    result = ph.train(start(), X, T, optimizer=ph.SGD(300.0), batch_size=10, epochs=12, validation=(X, T), recover=True)
    assert result.state.pace < 0.1
    assert result.history[-1]["validation_loss"] < 0.7 * (T**2).sum(1).mean()


def test_bad_data_is_found_before_any_step():
    damaged = X.copy()
    damaged[201, 3] = np.nan
    with pytest.raises(ValueError, match="row 201, column 3"):
        ph.train(start(), damaged, T, batch_size=10)
    with pytest.raises(ValueError, match="iterable of"):
        ph.train(start(), X)
    with pytest.raises(ValueError, match="one-hot"):
        ph.train(start(), X, T, optimizer=ph.SGD(loss="kl"))
    with pytest.raises(ValueError, match=r"\+1 and -1"):
        ph.train(start(), X, T > 0, optimizer=ph.GaussNewton(loss="squared_hinge"))
