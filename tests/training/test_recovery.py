"""Runs whose steps fail or diverge."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

import polyharm as ph
from polyharm.training import Report

from .problems import T, X, mean_loss, start


@dataclass(frozen=True)
class Unlucky(ph.GaussNewton):
    """One of its steps ruins the cascade, or raises."""

    bad_step: int = 0
    error: Exception | None = None

    def advance(self, cascade, batch, state):
        stepped, report = super().advance(cascade, batch, state)
        if state.step != self.bad_step:
            return stepped, report
        if self.error:
            raise self.error
        return stepped.with_weights([10 * package.weights for package in stepped.packages]), report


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


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(("bad_step", "error"), [(75, None), (79, None), (75, ph.TrainingError("unsolved"))])
def test_a_late_bad_step_costs_little(bad_step, error, average):
    options = {"batch_size": 46, "steps": 80, "recover": True, "average": average}
    unbroken = ph.train(start(), X, T, **options)
    result = ph.train(start(), X, T, optimizer=Unlucky(bad_step=bad_step, error=error), **options)
    assert (unbroken.recoveries, result.recoveries, result.state.pace) == (0, 1, 0.25)
    assert mean_loss(result.cascade) < 1.5 * mean_loss(unbroken.cascade) < 0.1 * mean_loss(start())


def test_a_run_whose_steps_all_failed_raises():
    with pytest.raises(ph.DivergenceError, match="little or nothing") as failure:
        ph.train(start(), X, T, optimizer=ph.SGD(1e5), batch_size=50, epochs=1, recover=True)
    assert mean_loss(failure.value.cascade) == mean_loss(start())


def test_a_short_run_that_mostly_failed_and_gained_little_raises():
    options = {"optimizer": Unlucky(ph.RelativeAlpha(50), error=ph.TrainingError("unsolved")), "recover": True}
    with pytest.raises(ph.DivergenceError, match="1 of its 5 steps"):
        ph.train(start(), X, T, steps=5, **options)
    four_slow_steps = ph.train(start(), X, T, optimizer=ph.GaussNewton(ph.RelativeAlpha(200)), steps=4)
    assert 0.6 < mean_loss(four_slow_steps.cascade) / mean_loss(start()) < 0.9


def test_one_failure_in_a_long_run_with_nothing_to_learn_is_no_error():
    optimizer, rows = Unlucky(bad_step=3, error=ph.TrainingError("unsolved")), np.zeros((40, 4))
    targets = np.tile([[1, 1], [-1, -1]], (20, 1))
    assert ph.train(start(), rows, targets, optimizer=optimizer, steps=30, recover=True).recoveries == 1


@pytest.mark.parametrize(("place", "error"), [("numpy", MemoryError()), ("torch", torch.OutOfMemoryError())])
def test_running_out_of_memory_keeps_the_cascade(place, error):
    with pytest.raises(type(error)) as failure:
        ph.train(start(backend=place), X, T, optimizer=Unlucky(bad_step=5, error=error))
    assert mean_loss(failure.value.cascade) < 0.7 * mean_loss(start())


class Scripted(ph.SGD):
    """Its steps lead to the cascades in `script` and report the losses there, and then fail."""

    script = ()

    def advance(self, cascade, batch, state):
        if state.step == len(self.script):
            raise ph.TrainingError("unsolved")
        following, loss = self.script[state.step] if state.step < len(self.script) else (cascade, 0.01)
        return following, Report(loss, state.next())


def test_a_recovery_passes_over_a_cascade_that_had_got_worse_or_that_its_batch_flattered(monkeypatch):
    first = start()
    good, worse = (ph.train(first, X, T, epochs=epochs).cascade for epochs in (30, 1))
    ruined = good.with_weights([10 * package.weights for package in good.packages])

    def back_from(*script):
        monkeypatch.setattr(Scripted, "script", script)
        return ph.train(first, X, T, optimizer=Scripted(), batch_size=10, steps=20, recover=True).latest

    assert back_from((good, 0.01), (worse, 0.01), (worse, 0.5)) is good
    assert back_from((ruined, 0.01), (ruined, 0.01)) is first
