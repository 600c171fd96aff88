"""Ctrl-C and memory."""

import gc
import signal
import sys
import threading
import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import hinge, noisy, squared_hinge
from scipy import sparse
from threadpoolctl import threadpool_info

from fastsvm import SVC, KernelMatrix, Subproblem, get_solver, solve
from fastsvm.decomposition.products import Products
from fastsvm.kernels import Expansion, Kernel, with_column_cache
from fastsvm.qp import traits_of
from fastsvm.runtime import memory

MB = 2**20


def interrupted(work):
    """Send a real SIGINT once `work` is under way. It must be a call that would otherwise take minutes."""
    pools, main = threadpool_info(), threading.get_ident()

    def interrupt():
        while sys._current_frames()[main].f_code.co_filename in (__file__, threading.__file__):
            time.sleep(0.001)
        time.sleep(0.03)
        signal.raise_signal(signal.SIGINT)

    handler, sender = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Thread(target=interrupt)
    sender.start()
    with pytest.raises(KeyboardInterrupt):
        work()
    sender.join()
    signal.signal(signal.SIGINT, handler)
    assert threadpool_info() == pools


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_ctrl_c_reaches_a_long_product(container):
    X = noisy(1000, 40)[0]
    X = container(X if container is np.asarray else X * (X > 1))
    K, many = KernelMatrix(X), np.arange(10**6) % 1000
    before, weights = K.block([0, 1], None), np.ones(10**6)
    interrupted(lambda: K.apply(many, many, weights))
    assert_array_equal(K.block([0, 1], None), before)


def test_ctrl_c_reaches_a_long_prediction():
    X = noisy(500_000, 2)[0]
    expansion = Expansion(Kernel("rbf"), X, X[:, :1], [0.0])
    interrupted(lambda: expansion.values(X))


@pytest.mark.parametrize(
    ("name", "options"), [("smo", {"sweeps": 1e9}), ("npa", {"sweeps": 1e9}), ("gvpm", {"max_iterations": 10**9})]
)
def test_ctrl_c_reaches_a_solver_that_would_not_end(name, options):
    X, y = noisy(600)
    low, high = np.where(y > 0, 0, -np.inf), np.where(y > 0, np.inf, 0)
    sub, solver = Subproblem(X @ X.T + 1e-9 * np.eye(600), y, 0 * y, low, high), get_solver(name, **options)
    interrupted(lambda: solver(sub, 1e-9))


@pytest.mark.parametrize("phase", ["block", "apply", "exact", "solver"])
@pytest.mark.parametrize("name", ["auto", "smo", "gvpm", "dense_qp", "npa"])
def test_ctrl_c_in_any_phase_leaves_the_earlier_model(name, phase, monkeypatch):
    X, y = noisy(300)
    model = SVC(solver=name, loss="squared_hinge", working_set_size=100, tol=1e-6).fit(X[:40], y[:40])
    before, pools = model.decision_function(X), threadpool_info()

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    if phase == "solver":
        monkeypatch.setattr(type(get_solver(name)), "__call__", interrupt)
    else:
        monkeypatch.setattr(Products, phase, interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert_array_equal(model.decision_function(X), before)
    assert threadpool_info() == pools


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A function that writes the files of a Linux machine with 1,000 MB available."""
    monkeypatch.setattr(memory, "ROOT", tmp_path)

    def write(files):
        for name, text in ({"proc/meminfo": "MemTotal: 9000000 kB\nMemAvailable:    1024000 kB"} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def container(limit, usage=0, group=""):
    folder = f"sys/fs/cgroup/{group}"
    return {"proc/self/cgroup": "0::/pod/job", f"{folder}/memory.max": limit, f"{folder}/memory.current": usage}


@pytest.mark.parametrize(
    ("files", "megabytes"),
    [
        ({}, 1000),
        (container("max"), 1000),
        (container(5000 * MB), 1000),
        (container(300 * MB, 100 * MB), 200),
        (container(300 * MB, 400 * MB), 0),
        (container("max", group="pod/job") | container(300 * MB, group="pod"), 300),
        (
            container(300 * MB, 250 * MB) | {"sys/fs/cgroup/memory.stat": f"active_file 7\ninactive_file {200 * MB}"},
            250,
        ),
        ({"proc/self/cgroup": "5:cpu:/\n4:memory:/job", "sys/fs/cgroup/memory/job/memory.limit_in_bytes": 70 * MB}, 70),
    ],
)
def test_available_memory_respects_a_containers_limit(files, megabytes, machine):
    machine(files)
    assert memory.available_memory() == megabytes * MB


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["auto", "smo", "gvpm", "dense_qp", "npa"])
def test_a_working_set_that_cannot_fit_is_refused_before_any_allocation(name, machine):
    machine(container(100 * MB))
    problem, solver = squared_hinge(*noisy(6000)), get_solver(name)

    def work():
        with pytest.raises(MemoryError, match=r"6000 variables needs .* GB, but 0.105 GB .* working_set_size"):
            solve(problem, solver, working_set_size=6000)

    assert peak_bytes(work) < 5 * MB


def test_a_block_that_cannot_fit_is_refused(machine):
    machine(container(100 * MB))
    with pytest.raises(MemoryError, match="use apply"):
        KernelMatrix(noisy(6000)[0]).block(None, None)


def test_automatic_sizes_keep_within_a_container(machine):
    machine(container(60 * MB))
    assert with_column_cache(KernelMatrix(noisy(4000, 200)[0]).engine, None).store.nbytes <= 30 * MB
    problem, auto, sizes = hinge(*noisy(3000), C=1e4, kernel="linear"), get_solver("auto"), []

    def spy(sub, tol):
        sizes.append(len(sub.beta))
        return auto(sub, tol)

    spy.traits = replace(traits_of(auto))
    assert solve(problem, spy).report.converged
    assert 512 < max(sizes) < (60 * MB / 8 / (1 + spy.traits.copies)) ** 0.5


def test_memory_is_flat_over_a_thousand_fits_without_the_garbage_collector():
    X, y = noisy(12)

    def held_after(fits):
        for _ in range(fits):
            solve(hinge(X, y))
        return tracemalloc.get_traced_memory()[0]

    held_after(20)
    gc.disable()
    tracemalloc.start()
    try:
        assert -held_after(100) + held_after(900) < 200_000  # Python's own free lists still fill; a fit holds 5 kB
    finally:
        tracemalloc.stop()
        gc.enable()


def test_memory_is_linear_in_the_rows():
    X, y = noisy(300_000)
    assert peak_bytes(lambda: solve(hinge(X, y), working_set_size=256, max_steps=3, warn=False)) < 300 * len(y)


@pytest.mark.skipif(memory.available_memory() < 10 * 2**30, reason="needs 9 GB of address space")
def test_offsets_past_two_to_the_31_in_a_stored_matrix(monkeypatch):
    monkeypatch.setattr("fastsvm.kernels.matrix.require_finite", lambda *_: None)  # most pages stay untouched
    matrix, last = np.zeros((46_400, 46_400), np.float32), [46_398, 46_399]
    matrix[-2:, -2:] = [[2, 1], [1, 3]]
    K = KernelMatrix(matrix, "precomputed")
    assert_array_equal(K.block(last, last), [[2, 1], [1, 3]])
    assert_array_equal(K.apply(last, last, [1, 10]), [12, 31])


@pytest.mark.skipif(memory.available_memory() < 10 * 2**30, reason="needs 9 GB of address space")
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_offsets_past_two_to_the_31_in_the_rows(kernel):
    X, count = noisy(4, 64)[0].astype(np.float32), 2**25 + 4
    K = KernelMatrix(X, kernel, gamma=1.0, degree=2)
    values, norms, last = np.zeros(count * 64, np.float32), np.zeros(count), np.arange(count - 4, count)
    values[-256:], norms[-4:] = K.engine.points.exact, K.engine.points.norms
    expected = K.block(None, None)
    K.engine = replace(K.engine, points=replace(K.engine.points, exact=values, norms=norms))
    assert_allclose(K.block(last, last), expected)
    assert_allclose(K.apply(last, last, np.ones(4)), expected.sum(axis=1))
