"""How many threads a fit uses, and that it leaves the process's own settings as they were."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_array_equal
from problems import hinge, noisy, squared_hinge, tube, two_groups
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from fastsvm import get_solver, solve
from fastsvm.runtime import thread_count, threaded_blas, threads
from fastsvm.solvers import _newton


def blas_threads():
    return {library.num_threads for library in threads.blas_libraries()}


@pytest.fixture
def three_blas_threads(four_threads):
    if not threads.blas_libraries():
        pytest.skip("this BLAS has no threads of its own to control")
    with threadpool_limits(3, "blas"):
        before = threadpool_info()
        yield
        assert threadpool_info() == before


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 4), (-1, 4), (-2, 3), (-9, 1), (1, 1), (3, 3), (99, 4)])
def test_n_jobs(n_jobs, expected, four_threads):
    assert thread_count(n_jobs) == expected


def test_an_outer_limit_wins(four_threads):
    with threadpool_limits(2, "openmp"):
        assert thread_count(None) == thread_count(4) == 2


def test_a_cpu_quota_counts_unless_omp_num_threads_is_set(four_threads, monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    assert thread_count(None) == 4
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert thread_count(None) == 2


@pytest.mark.parametrize("error", [None, ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize(("n_jobs", "lent"), [(1, 1), (2, 2), (4, 3)])
def test_blas_has_one_thread_but_for_a_solver_that_asks(n_jobs, lent, error, three_blas_threads):
    seen = []

    def solver(sub, tol):
        seen.append(blas_threads())
        with threaded_blas(sub.threads):
            seen.append(blas_threads())
            if error:
                raise error
        seen.append(blas_threads())
        return get_solver("smo")(sub, tol)

    if error:
        with pytest.raises(error):
            solve(hinge(*noisy(50)), solver, n_jobs=n_jobs)
    else:
        solve(hinge(*noisy(50)), solver, n_jobs=n_jobs)
    assert seen == [{1}, {lent}, {1}][: 2 if error else 3]
    assert blas_threads() == {3}


def test_large_choleskys_get_the_threads(three_blas_threads, monkeypatch):
    seen, factorise = [], _newton._cholesky
    monkeypatch.setattr(_newton, "_THREADED", 50)
    monkeypatch.setattr(_newton, "_cholesky", lambda *system: seen.append(blas_threads()) or factorise(*system))
    assert solve(hinge(*noisy(60)), "dense_qp", n_jobs=2).report.converged
    assert seen[0] == {2}


def test_fits_that_overlap_share_the_cores_and_the_last_restores_blas(three_blas_threads):
    problem, seen = hinge(*noisy(50)), []
    first_in, second_in = threading.Event(), threading.Event()

    def first(sub, tol):
        first_in.set()
        assert second_in.wait(60)
        with threaded_blas(sub.threads):
            seen.append(blas_threads())
        return get_solver("smo")(sub, tol)

    def second(sub, tol):
        second_in.set()
        early.result(60)
        seen.extend([sub.threads, blas_threads()])
        return get_solver("smo")(sub, tol)

    with ThreadPoolExecutor(2) as pool:
        early = pool.submit(solve, problem, first)
        assert first_in.wait(60)
        late = pool.submit(lambda: (seen.append(thread_count(None)), solve(problem, second)))
        assert_array_equal(late.result()[1].beta, early.result().beta)
    assert seen == [seen[0], {1}, max(1, seen[0] // 2), {1}]
    assert blas_threads() == {3}


def test_many_python_threads_may_solve_one_problem(three_blas_threads):
    problem = hinge(*noisy(1500))
    with ThreadPoolExecutor(4) as pool:
        betas = list(pool.map(lambda _: solve(problem).beta, range(8)))
    assert_array_equal(betas, 8 * [solve(problem).beta])


@pytest.mark.parametrize("route", ["dense", "sparse", "cached", "linear"])
@pytest.mark.parametrize("build", [hinge, squared_hinge, two_groups, tube])
def test_results_are_bit_identical_at_any_n_jobs(build, route, four_threads):
    X, y = noisy(1200, 250 if route == "cached" else 8)
    X = sparse.csr_array(X * (np.abs(X) > 1.2)) if route == "sparse" else X
    kernel = "linear" if route == "linear" else "rbf"
    one, three = (solve(build(X, y, kernel=kernel, n_jobs=n), "smo", n_jobs=n, max_steps=4, warn=False) for n in (1, 3))
    assert_array_equal(one.beta, three.beta)
    assert_array_equal(one.f, three.f)


def test_joblib_workers_keep_to_their_share():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(thread_count)(n_jobs) for n_jobs in (None, 8)) == [1, 1]


def test_the_core_imports_no_scikit_learn_prints_nothing_and_changes_no_setting(python):
    code = """
        import os, sys
        import numpy as np, scipy.linalg
        from threadpoolctl import threadpool_info

        def state():
            tiny, blas = sys.float_info.min, [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
            return sorted(map(str, blas)), tiny / 4 * 2 > 0, 1 + tiny, 1 - tiny, np.geterr()

        before = state()
        from fastsvm import KernelMatrix, Problem, available_solvers, get_solver, runtime, solve
        for name in available_solvers():
            get_solver(name)
        assert state() == before
        X = np.random.default_rng(0).normal(size=(600, 3))
        assert solve(Problem(KernelMatrix(X), X[:, 0], -1, 1)).report.converged
        assert state() == before and "sklearn" not in sys.modules
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"} <= {3}
        print(runtime.thread_count(None) == max(1, runtime.threads.openmp_limit()))
    """
    assert python(code, OMP_NUM_THREADS="3") == "True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_another_threads_fit_has_its_blas_back_and_fits(python):
    code = """
        import os, signal, threading
        import numpy as np
        from fastsvm import KernelMatrix, Problem, solve
        from fastsvm.runtime.threads import blas_libraries

        X = np.random.default_rng(0).normal(size=(1000, 3))
        problem = Problem(KernelMatrix(X), np.sign(X[:, 0]), -1, 1)
        expected, inside, done = solve(problem).beta, threading.Event(), threading.Event()
        before = [library.num_threads for library in blas_libraries()]
        other = threading.Thread(target=lambda: solve(problem, callback=lambda _: inside.set() or not done.wait()))
        other.start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            restored = before == [library.num_threads for library in blas_libraries()]
            os._exit(0 if restored and (solve(problem).beta == expected).all() else 1)
        done.set()
        print(os.waitpid(child, 0)[1])
    """
    assert python(code, OMP_NUM_THREADS="2") == "0"
