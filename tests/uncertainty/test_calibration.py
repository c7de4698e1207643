"""The one calibration, on errors whose true size is known."""

import numpy as np
import pytest

import polyharm as ph
from polyharm.uncertainty.calibration import HeldOut, Source, calibrate

NUMPY = ph.get_backend("numpy")
SIZES = {
    "even": lambda rows, predictions: np.full(len(rows), 0.3),
    "along a column": lambda rows, predictions: 0.02 + rows[:, 3] ** 2,
    "with the prediction": lambda rows, predictions: 0.1 * np.exp(predictions),
}


def held_out(rng, count, size, groups=None):
    rows, predictions = rng.random((count, 6)), rng.standard_normal(count)
    errors = size(rows, predictions) * rng.standard_normal(count)
    return HeldOut(rows, predictions[:, None], errors[:, None], np.arange(count) if groups is None else groups)


def deviations(held, new, **source):
    process, _ = calibrate(held, Source.of_noise(len(held.rows))._replace(**source), np.arange(6))
    return np.sqrt(sum(process.bind(NUMPY)(new.rows, new.predictions)))[:, 0]


@pytest.mark.parametrize("name", SIZES)
def test_the_deviation_is_the_errors_true_size(name, rng):
    held, new = (held_out(rng, 2000, SIZES[name]) for _ in range(2))
    ratios = deviations(held, new) / SIZES[name](new.rows, new.predictions[:, 0])
    assert np.quantile(ratios, [0.1, 0.9]) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("count", [5, 20, 60])
def test_few_errors_still_cover_nine_in_ten_on_average(count, rng):
    covered = []
    for _ in range(40):
        held, new = (held_out(rng, n, SIZES["even"]) for n in (count, 200))
        covered.append(np.mean(np.abs(new.errors[:, 0]) < 1.645 * deviations(held, new)))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


def test_copies_of_a_row_in_one_group_are_not_taken_for_a_pattern(rng):
    once, new = held_out(rng, 60, SIZES["even"]), held_out(rng, 500, SIZES["even"])
    copied = HeldOut(*(np.repeat(array, 10, axis=0) for array in once))
    assert np.log(deviations(copied, new)).std() < 0.15


def test_a_wild_error_widens_little(rng):
    held = held_out(rng, 200, SIZES["even"])
    wild = held._replace(errors=np.where(np.arange(200)[:, None] == 0, 1e6, held.errors))
    assert (deviations(wild, held) / deviations(held, held)).max() < 1.5


def test_optimism_is_a_factor_on_the_variance(rng):
    held = held_out(rng, 50, SIZES["even"])
    assert deviations(held, held, optimism=1.44) == pytest.approx(1.2 * deviations(held, held))


def test_a_few_lucky_groups_far_from_the_rest_do_not_overrule_the_process(rng):
    is_far = np.arange(200) < 60
    groups, variances = np.where(is_far, np.arange(200) // 20, np.arange(200)), np.where(is_far, 1.0, 1e-4)[:, None]
    held = held_out(rng, 200, lambda rows, predictions: 0.1 * np.sqrt(variances[:, 0]), groups)
    source = Source(None, False, np.zeros((200, 1)), variances, noise=0.0, amplitude=1.0)
    process, _ = calibrate(held, source, np.arange(0))
    assert process.familiar == pytest.approx(1e-4)
    assert process.level < 0.1
    assert process.far_level >= 1


def test_variances_of_very_different_sizes_are_all_followed(rng):
    variances = np.where(np.arange(600) % 3 == 0, 1e-10, 1.0)[:, None]
    held = held_out(rng, 600, lambda *_: 5 * np.sqrt(variances[:, 0]))
    process, _ = calibrate(held, Source.of_noise(600)._replace(variances=variances, noise=0.0), np.arange(0))
    signs = np.c_[np.log([1e-10, 1.0]), np.zeros((2, 7))]
    factors = process.local.bind(NUMPY)(signs, np.zeros((2, 1)))[:, 0]
    sizes = factors * np.sqrt(process.floor + process.level * [1e-10, 1])
    np.testing.assert_allclose(sizes, [5e-5, 5], rtol=0.25)


def test_predictions_that_only_lack_their_own_target_say_nothing_of_its_size(rng):
    y = rng.standard_normal((1000, 1))
    means_of_others = (y.sum() - y) / 999
    held = HeldOut(rng.random((1000, 6)), means_of_others, y - means_of_others, np.arange(1000))
    new = held._replace(predictions=np.full((1000, 1), y.mean()))
    np.testing.assert_allclose(deviations(held, new), 1, rtol=0.3)
