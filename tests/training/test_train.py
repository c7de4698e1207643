import itertools

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import polyharm as ph
from examples.image_data import signs
from polyharm.testing import assert_close
from polyharm.training import State
from polyharm.training.callbacks import EarlyStopping, StopAt, WithinEpsilon, accuracy
from polyharm.training.samplers import InOrder
from polyharm.training.step.batch import Batch
from polyharm.training.step.dropout import Dropout

from ..cases import flat, regression
from .problems import T, X, mean_loss, start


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


@pytest.mark.parametrize("shared", ["random", "objective", "all"])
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
    assert min(epoch["loss"] for epoch in history) < 0.85 * history[0]["loss"]  # rounding decides which epoch is best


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


@pytest.mark.parametrize("first_step", [0, 2000])
def test_the_average_weights_step_n_by_about_n_to_the_eighth(first_step):
    seen = []
    options = {"epochs": 12, "average": True, "state": State(step=first_step), "callbacks": [seen.append]}
    result = ph.train(start(dtype="float64"), X, T, **options)
    weights = [np.prod(np.arange(n, n + 8.0)) for n in range(1, 13)]
    assert_close(flat(result.cascade), np.average([flat(run.latest) for run in seen], axis=0, weights=weights), 1e-12)


def test_dropout_zeroes_its_share_of_the_basis_and_keeps_the_mean(rng):
    cascade = start(dtype="float64")
    batch, dropout = Batch.of(cascade, X, T, None), Dropout(cascade, 0.2, seed=0)
    basis = batch.first_basis(cascade, slice(0, len(X))).T
    first, second = (dropout.apply(batch, rng).basis / basis for _ in range(2))
    assert np.unique(first.round(9)).tolist() == [0, 1.25]
    assert np.mean(first == 0) == pytest.approx(0.2, abs=0.03)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(0.04, abs=0.02)


def test_a_step_with_dropout_sees_only_the_kept_basis():
    cascade, options = ph.Cascade.from_widths([60, 1], dtype="float64"), {"optimizer": ph.SGD(0.1), "steps": 1}
    row, target = regression(1, 60, 1)
    plain, thinned = (ph.train(cascade, row, target, dropout=share, **options).cascade for share in (0, 0.5))
    ratios = (thinned.packages[0].weights / plain.packages[0].weights).ravel()  # the weights start at zero
    assert np.unique(ratios.round(9)).tolist() == [0, 2]
    assert np.mean(ratios == 0) == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("size", [np.float32(8e36), 1e-3, 1e-300, 1e307])
@pytest.mark.parametrize("as_stream", [False, True])
def test_equal_weights_of_any_size_learn(size, as_stream):
    weights = np.full(len(X), size)
    data = {"X": [(X, T, weights)]} if as_stream else {"X": X, "T": T, "sample_weight": weights}
    result = ph.train(start(), **data, epochs=40, validation=(X, T, weights))
    assert result.history[-1]["validation_loss"] == pytest.approx(mean_loss(result.cascade), rel=1e-3)
    assert mean_loss(result.cascade) < 0.3 * mean_loss(start())


def test_a_list_or_a_data_loader_is_read_once_in_each_epoch():
    rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(T))
    loader = torch.utils.data.DataLoader(rows, batch_size=2)
    expected = ph.train(start(dtype="float64"), X, T, batch_size=2, epochs=2, sampler=InOrder())
    for batches in (loader, list(loader)):
        result = ph.train(start(dtype="float64"), batches, epochs=2)
        assert (result.stopped, [record["step"] for record in result.history]) == ("epochs", [115, 230])
        assert_close(flat(result.cascade), flat(expected.cascade), 1e-8)
    assert ph.train(start(), [(X, T)] * 3).steps == ph.train(start(), iter([(X, T)] * 3), epochs=5).steps == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": [(X, T)], "T": None, "batch_size": 10}, "batch_size can only be used with arrays"),
        ({"X": [(X, T)], "T": None, "gradients": X, "sampler": InOrder()}, "sampler and gradients can only"),
        ({"early_stopping": EarlyStopping()}, "no 'validation_loss'"),
        ({"early_stopping": True}, "early_stopping is True"),
        ({"metrics": {"loss": accuracy}, "validation": (X, T)}, "named 'loss'"),
        ({"metrics": {"right": accuracy}}, "give validation"),
        ({"callbacks": print}, "list"),
        ({"callbacks": [EarlyStopping()]}, "not a function"),
        ({"sampler": "shuffled"}, "sampler is"),
        ({"state": 3}, "state is"),
        ({"dropout": 1}, "dropout is"),
    ],
)
def test_an_argument_that_cannot_be_used_is_refused_before_any_step(monkeypatch, options, message):
    monkeypatch.setattr(ph.GaussNewton, "advance", lambda *_: pytest.fail("A step was taken."))
    with pytest.raises((ValueError, TypeError), match=message):
        ph.train(start(), **({"X": X, "T": T} | options))


def test_the_best_cascade_is_the_average_that_was_validated():
    options = {"batch_size": 20, "epochs": 3, "average": True, "early_stopping": EarlyStopping(5)}
    result = ph.train(ph.Cascade.from_widths([4, 8, 2]), X, T, validation=(X, T), **options)
    least = min(record["validation_loss"] for record in result.history)
    assert ((result.cascade(X) - T) ** 2).sum(1).mean() == pytest.approx(least, rel=1e-4)
