"""Fixtures that several test files share."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest
from threadpoolctl import threadpool_limits

from fastsvm._openmp import openmp_limit
from fastsvm.qp import registry

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would then run for many minutes.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def private_registry(monkeypatch):
    """Solvers that the test registers are forgotten after it."""
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))


@pytest.fixture
def blockwise(monkeypatch):
    """Callable kernels are asked for blocks, as they are on more rows than a test has."""
    monkeypatch.setattr("fastsvm.kernels.matrix._ONE_CALL", 0)


@pytest.fixture(params=["in one call", "blockwise"])
def either_way(request):
    """Both ways of calling a callable kernel."""
    if request.param == "blockwise":
        request.getfixturevalue("blockwise")


@pytest.fixture
def four_threads(monkeypatch):
    """Let `n_jobs` reach four threads, whatever the machine has."""
    if not openmp_limit():
        pytest.skip("this is a serial build")
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    with threadpool_limits(4, "openmp"):
        yield


@pytest.fixture
def python():
    """A function that runs code in a new interpreter, with extra environment variables, and returns its output."""

    def run(code, **variables):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
