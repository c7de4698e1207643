"""BLAS libraries that this machine lacks, as stand-ins."""

import os

from polyharm.backends import blas


class Mkl:
    """A thread's own limit hides the process's, and 0 removes it."""

    internal_api, of_process, of_thread = "mkl", 8, 0

    def get_num_threads(self):
        return self.of_thread or self.of_process

    def set_num_threads(self, limit):
        replaced, self.of_thread = self.of_thread, limit
        return replaced


def test_mkl_follows_the_processs_limit_again_afterwards(monkeypatch):
    mkl = Mkl()
    monkeypatch.setattr(blas, "_libraries", lambda: blas._Libraries([], [mkl]))
    with blas.single_threaded_blas():
        assert (mkl.get_num_threads(), blas.spare_threads()) == (1, 8)
    mkl.of_process = 3
    assert mkl.get_num_threads() == 3


def test_a_blas_that_cannot_be_seen_leaves_us_the_cores(monkeypatch):
    monkeypatch.setattr(blas, "_libraries", lambda: blas._Libraries([], []))
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    with blas.single_threaded_blas():
        monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
        assert blas.spare_threads() == 3
        monkeypatch.delenv("OMP_NUM_THREADS")
        assert blas.spare_threads() == 10
