"""Fitted models' intervals follow the place."""

import numpy as np
import pandas as pd
import pytest

import polyharm as ph

ONE_CASCADE = {"hidden_widths": (8,), "max_epochs": 15, "random_state": 0}


def covered(model, rows, truth):
    mean, deviation = model.predict(rows, return_std=True)
    return np.abs(mean - truth) < 1.645 * deviation


def test_a_splines_intervals_hold_on_a_plain_and_in_the_hills(rng):
    waves, phases = rng.standard_normal((2, 40)) * np.geomspace(3, 100, 40), rng.uniform(0, 7, 40)

    def height(rows):
        return (0.05 + (rows[:, 0] > 0.7)) * (np.sin(rows @ waves + phases) @ np.geomspace(1, 0.05, 40))

    rows, new = rng.random((700, 2)), rng.random((1500, 2))
    inside = covered(ph.PolyharmonicSpline(0).fit(rows, height(rows)), new, height(new))
    assert inside[new[:, 0] > 0.8].mean() > 0.8
    assert 0.8 < inside[new[:, 0] < 0.5].mean() < 0.98


@pytest.mark.parametrize("model", [ph.PolyharmonicSpline("auto"), ph.CascadeRegressor(effort=0.05, random_state=0)])
def test_intervals_follow_uneven_noise(model, rng):
    rows = rng.random((2500, 2))
    y = np.sin(5 * rows[:, 0]) + (0.05 + 0.6 * rows[:, 1] ** 2) * rng.standard_normal(2500)
    inside, column = covered(model.fit(rows[:600], y[:600]), rows[600:], y[600:]), rows[600:, 1]
    assert inside[column > 0.8].mean() > 0.8
    assert inside[column < 0.2].mean() < 0.98


@pytest.mark.parametrize("options", [{"effort": 0.05, "random_state": 0}, ONE_CASCADE], ids=["default", "one cascade"])
def test_a_missing_value_or_unseen_level_widens_the_interval_by_what_it_is_worth(options, rng):
    frame = pd.DataFrame(rng.random((900, 3)), columns=["strong", "weak", "idle"])
    frame["kind"] = rng.choice(list("abcd"), 900)
    y = 4 * frame.strong + frame.weak + 2 * frame.kind.isin(["a", "b"]) + 0.1 * rng.standard_normal(900)
    model, new, truth = ph.CascadeRegressor(**options).fit(frame[:300], y[:300]), frame[300:], y[300:]
    usual = np.median(model.predict(new, return_std=True)[1])
    for change, worth in ({"strong": np.nan}, 4 / 12**0.5), ({"kind": "e"}, 1.0), ({"idle": np.nan}, 0.0):
        deviations = model.predict(new.assign(**change), return_std=True)[1]
        assert np.median(deviations) == pytest.approx(np.hypot(usual, worth), rel=0.35)
        assert covered(model, new.assign(**change), truth).mean() > 0.8


def test_a_gap_that_is_known_to_tell_all_does_not_widen_the_interval(rng):
    rows = rng.random((360, 2))
    rows[::3, 0] = np.nan
    y = np.nan_to_num(4 * rows[:, 0], nan=5.0) + rows[:, 1] + 0.2 * rng.standard_normal(360)
    model = ph.CascadeRegressor(effort=0.05, random_state=0).fit(rows, y)
    assert np.median(model.predict(rows[::3], return_std=True)[1]) == pytest.approx(0.2, rel=0.4)


def test_a_cascade_without_a_spline_is_less_sure_in_a_hole_and_beyond_the_data(rng):
    x = np.r_[rng.uniform(0, 1, 150), rng.uniform(3, 4, 150)][:, None]
    model = ph.CascadeRegressor(**ONE_CASCADE).fit(x, np.sin(2 * x[:, 0]))
    among, in_hole, beyond = model.predict([[0.5], [2.0], [12.0]], return_std=True)[1]
    assert 1.5 * among < in_hole < beyond / 2


def test_intervals_hold_at_new_settings_of_a_crossed_design():
    def simulate(rows):
        return np.sin(3 * rows[:, 0]) * rows[:, 1] + np.exp(rows[:, 2] * rows[:, 0]) + np.sin(5 * rows[:, 3])

    shares = []
    for rng in map(np.random.default_rng, range(3)):
        rows = np.array([[*run, t] for run in rng.random((12, 3)) for t in np.linspace(0, 1, 16)])
        new = rng.random((500, 4))
        model = ph.CascadeRegressor(learners=["spline"], effort=0.1, random_state=0).fit(rows, simulate(rows))
        shares.append(covered(model, new, simulate(new)).mean())
    assert np.mean(shares) > 0.75  # one design's share varies much, since only six settings are held out
