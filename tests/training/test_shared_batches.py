"""Steps on a batch that several processes share, with threads standing in for the processes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import polyharm as ph
from polyharm.testing import assert_close

from ..cases import flat
from ..threads import Threads
from .problems import waves


def on_two_ranks(job):
    slots, barrier = [None, None], threading.Barrier(2, timeout=20)
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda rank: job(Threads(rank, slots, barrier)), range(2)))


@pytest.mark.parametrize("solver", ["primal", "matrix_free"])
@pytest.mark.parametrize("outputs", ["independent", "shared"])
def test_adaptive_steps_with_slopes_are_those_of_the_joined_batch(solver, outputs, rng):
    (X, T, G), weights = waves(40, 3), 1e9 * rng.random(40)
    G[:12] = np.nan  # so that the first rank has no slopes
    cascade = ph.Cascade.from_widths([3, 3, 3], dtype="float64", outputs=outputs)
    optimizer = ph.GaussNewton(ph.AdaptiveAlpha(1e-3), solver=solver, shared="all", tol=1e-9)

    def run(rows, **options):
        data = {"X": X[rows], "T": T[rows], "sample_weight": weights[rows], "gradients": G[rows]}
        return ph.train(cascade, **data, optimizer=optimizer, steps=4, **options)

    expected = run(slice(None))
    first, second = on_two_ranks(lambda ranks: run([slice(12), slice(12, 40)][ranks.rank], processes=ranks))
    assert max(expected.state.ratios) > 1e-3 / 2.5**4 * 1.01, "some try was rejected"
    assert first.state == second.state
    assert first.state.ratios == expected.state.ratios
    np.testing.assert_array_equal(flat(first.cascade), flat(second.cascade))
    assert_close(flat(first.cascade), flat(expected.cascade), 1e-5)


def test_lists_of_unequal_lengths_are_read_in_step():
    X, T, _ = waves(20)

    def job(ranks):
        return ph.train(ph.Cascade.from_widths([3, 2]), [(X, T)] * (3 + ranks.rank), epochs=2, processes=ranks)

    assert [result.steps for result in on_two_ranks(job)] == [6, 6]


def test_processes_with_other_settings_are_refused():
    X, T, _ = waves(20)

    def job(ranks):
        ph.train(ph.Cascade.from_widths([3, 2]), X, T, optimizer=ph.GaussNewton(1.0 + ranks.rank), processes=ranks)

    with pytest.raises(ValueError, match="processes differ"):
        on_two_ranks(job)
