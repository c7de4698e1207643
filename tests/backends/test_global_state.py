"""That a call leaves the process as it found it, whatever other threads, a fork or Ctrl-C do meanwhile."""

import itertools
import os
import platform
import signal
import sys
import threading
import time
from contextlib import contextmanager

import pytest
import threadpoolctl
import torch

import polyharm as ph
from polyharm.backends.threads import parallel_map

from ..scripts import python

NUMPY = ph.get_backend("numpy")


@pytest.fixture
def blas_limits():
    """Allows BLAS two threads, and gives a function that reads its limits as a set."""
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas")
    if {library.get("threading_layer") for library in libraries.info()} != {"pthreads"}:
        pytest.skip("Needs a BLAS with one limit for the whole process")
    with libraries.limit(limits=2):
        threadpoolctl.OpenBLASController.clear_controlling_thread()  # as if the limit came from the environment
        yield lambda: {library.get_num_threads() for library in libraries.lib_controllers}


@contextmanager
def in_another_thread(make_context):
    """Have another thread stay inside a context for the length of this one."""
    entered, leave = threading.Event(), threading.Event()

    def stay():
        with make_context():
            entered.set()
            leave.wait()

    thread = threading.Thread(target=stay)
    thread.start()
    entered.wait()
    try:
        yield
    finally:
        leave.set()
        thread.join()


def training_in_another_thread():
    return in_another_thread(lambda: NUMPY.scope(own_threads=True))


def runs_on_two_threads():
    both = threading.Barrier(2, timeout=10)
    return sorted(parallel_map(lambda _: both.wait(), [0, 1])) == [0, 1]


def test_a_workers_error_reaches_the_caller(blas_limits):
    caller, both = threading.current_thread(), threading.Barrier(2, timeout=10)

    def fail_on_a_worker(_):
        both.wait()
        if threading.current_thread() is not caller:
            raise LookupError

    with pytest.raises(LookupError):
        parallel_map(fail_on_a_worker, [0, 1])
    assert blas_limits() == {2}


def interrupted_at(moment, function):
    """Raise Ctrl-C at one of the moments when Python looks for signals. Returns False if there were fewer."""
    moments = itertools.count()

    def interrupt(_frame, event, callee):
        # Python 3.15 doesn't look between `__enter__` and its block. 3.14 does, which no library's locks survive.
        if event == "c_return" and callee.__name__ == "__enter__":
            return
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


# An interrupt inside a generator that is being closed can only be reported.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_moment_leaves_blas_and_the_workers_usable(blas_limits):
    assert runs_on_two_threads()
    for moment in itertools.count():
        if not interrupted_at(moment, lambda: parallel_map(abs, range(4))):
            break
        assert blas_limits() == {2}, moment
    assert moment > 50
    assert runs_on_two_threads()


@pytest.mark.parametrize("limit", [1, 3])
def test_a_limit_that_another_thread_sets_during_training_and_ends_after_it(blas_limits, limit):
    training = NUMPY.scope(own_threads=True)
    training.__enter__()
    with in_another_thread(lambda: threadpoolctl.threadpool_limits(limit, "blas")):
        training.__exit__(None, None, None)
        assert blas_limits() == {limit}
    deadline = time.monotonic() + 10
    while blas_limits() != {2} and time.monotonic() < deadline:
        time.sleep(0.01)
    assert blas_limits() == {2}


def test_a_limit_that_another_thread_sets_before_training_and_ends_during_it(blas_limits):
    limited = in_another_thread(lambda: threadpoolctl.threadpool_limits(3, "blas"))
    limited.__enter__()
    with NUMPY.scope(own_threads=True):
        assert blas_limits() == {1}
        limited.__exit__(None, None, None)
    assert blas_limits() == {2}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_training_has_its_threads_back(blas_limits):
    assert runs_on_two_threads()
    with training_in_another_thread():
        child = os.fork()
        if child == 0:
            healthy = False
            try:
                signal.alarm(20)
                healthy = blas_limits() == {2} and runs_on_two_threads() and blas_limits() == {2}
            finally:
                os._exit(0 if healthy else 1)
        assert blas_limits() == {1}
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Needs glibc")
def test_temporaries_are_reused_and_large_arrays_still_go_back_to_the_system():
    code = """
import resource, numpy as np, polyharm as ph

def faults(function):
    function(), function()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    function()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

def resident_pages():
    return int(open("/proc/self/statm").read().split()[1])

cascade, X = ph.Cascade.from_widths([20, 32, 32, 1]), np.ones((20_000, 20), dtype=np.float32)
prediction_faults = faults(lambda: cascade(X))
*large, last = [np.ones(20 * 2**20, dtype=np.uint8) for _ in range(6)]
before = resident_pages()
del large
print(prediction_faults, (before - resident_pages()) * resource.getpagesize() / 2**20)
"""
    prediction_faults, megabytes_returned = map(float, python(code, OMP_NUM_THREADS="1").stdout.split())
    assert prediction_faults < 1000  # without the room, ten times as many
    assert megabytes_returned > 70  # of 100: one array may have moved into the room


def torch_switches():
    try:
        old = torch.get_float32_matmul_precision()
    except RuntimeError:
        old = "refused"
    return old, torch.backends.cuda.matmul.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision


@pytest.fixture
def _torch_precision_reset():
    yield
    torch.set_float32_matmul_precision("highest")
    for switch in (torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
        switch.fp32_precision = "none"


@pytest.mark.usefixtures("_torch_precision_reset")
@pytest.mark.parametrize(
    "lower_the_precision",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_torch_multiplies_at_full_precision_until_the_last_call_ends(lower_the_precision):
    backend = ph.get_backend("torch")
    lower_the_precision()
    lowered = torch_switches()
    with in_another_thread(backend.scope):
        ph.Cascade.from_widths([2, 1], backend=backend)([[1.0, 2.0]])
        assert torch_switches() == ("highest", "ieee", "ieee")
    assert torch_switches() == lowered


@pytest.mark.usefixtures("_torch_precision_reset")
def test_torchs_general_switch_still_works_after_a_call():
    torch.backends.fp32_precision = "tf32"
    ph.Cascade.from_widths([2, 1], backend="torch")([[1.0, 2.0]])
    torch.backends.fp32_precision = "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "ieee"
