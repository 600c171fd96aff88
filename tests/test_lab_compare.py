"""compare_solvers, and its result's table, data frame and plots."""

import os
import sys
import threading
import time
from contextlib import suppress
from subprocess import Popen

import numpy as np
import pytest
from oracle import kkt_gap, objective, sample
from sklearn import svm

from fastsvm import SVC, NuSVR, OneClassSVM, compare_solvers, get_solver, register_solver
from fastsvm.lab import Certificate, comparing
from fastsvm.lab.worker import Worker
from fastsvm.qp import registry

X, y = sample(SVC, rows=300)


@pytest.fixture(autouse=True)
def private_registry():
    before = dict(registry._registered)
    yield
    registry._registered.clear()
    registry._registered.update(before)


@pytest.fixture(scope="module")
def result():
    solvers = ["smo", "gvpm", "dense_qp", "npa"]
    return compare_solvers(SVC(C=3), X, y, solvers=solvers, working_set_sizes=[16, 128, "auto"], max_time=None)


def test_each_run_has_its_figures(result):
    assert [(run.solver, run.working_set_size) for run in result[:3]] == [("smo", 16), ("smo", 128), ("smo", "auto")]
    for run in result[:9]:
        assert run.converged
        assert run.gap == pytest.approx(kkt_gap(run.model, X, y), abs=1e-9)
        assert run.objective == pytest.approx(objective(run.model, X, y))
        assert run.steps == len(run.trace) > 0
        assert min(run.inner_iterations, run.kernel_evaluations, run.support_vectors) > 0
        assert 0 < sum(run.phases.values()) <= run.seconds
        assert run.model.callback is None
    assert result[0].steps > result[1].steps
    assert {run.status for run in result[9:]} == {"unsupported"}
    assert result.fastest.seconds == min(run.seconds for run in result[:9])


def test_table_and_frame(result):
    lines = str(result).splitlines()
    assert lines[0].split()[:4] == ["solver", "working_set_size", "threads", "status"]
    assert len(lines) == 1 + 12 + 2
    assert "squared_hinge" in lines[-1]
    pytest.importorskip("pandas")
    frame = result.to_frame()
    assert frame["solve"][:9].tolist() == [run.phases["solve"] for run in result[:9]]
    assert frame["gap"].isna().tolist() == [False] * 9 + [True] * 3


def test_plots(result, tmp_path):
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    figure = result.plot()
    figure.savefig(tmp_path / "both.png")
    gaps, sizes = figure.axes
    assert [line.get_ydata()[-1] <= 1e-3 for line in gaps.lines[:3]] == [True] * 3
    assert [text.get_text() for text in sizes.get_legend().get_texts()] == ["smo", "gvpm", "dense_qp"]
    assert [text.get_text() for text in sizes.get_xticklabels()] == ["16", "128", "auto"]
    nothing = result[9:]
    assert not nothing.plot_gap().lines
    nothing.plot_working_sets().figure.savefig(tmp_path / "empty.png")
    plt.close("all")


def test_plugins_that_work_raise_crash_or_hang_each_get_a_row(monkeypatch):
    monkeypatch.setattr(comparing, "_GRACE", 1.0)
    lock = threading.Lock()
    register_solver("by_name", lambda sub, tol: get_solver("smo")(sub, tol))
    register_solver("missing", type("Missing", (), {"__init__": lambda self: __import__("no_such_module")}))
    solvers = {
        "by_name": "by_name",
        "missing": "missing",
        "raises": lambda sub, tol: int("many"),
        "exits": lambda sub, tol: sys.exit("no licence"),
        "infeasible": lambda sub, tol: sub.beta + 1,
        "idle": lambda sub, tol: sub.beta,
        "locked": lambda sub, tol: lock,
        "crashes": lambda sub, tol: os._exit(3),
        "hangs": lambda sub, tol: threading.Event().wait(),
    }
    *runs, hangs = solvers.items()
    result = [
        *compare_solvers(SVC(), X, y, solvers=dict(runs)),
        *compare_solvers(SVC(), X, y, solvers=dict([hangs]), max_time=0.01),
    ]
    expected = [
        ("converged", ""),
        ("failed", "no_such_module"),
        ("failed", "ValueError"),
        ("failed", "no licence"),
        ("failed", "infeasible"),
        ("stopped", "stalled"),
        ("failed", "max_time=None"),
        ("failed", "crashed"),
        ("out of time", "had not returned"),
    ]
    assert [run.status for run in result] == [status for status, _ in expected]
    for run, (_, words) in zip(result, expected, strict=True):
        assert words in run.message


def test_a_fit_that_reaches_its_time_limit_is_still_judged():
    (run,) = compare_solvers(SVC(max_time=0), X, y, solvers="smo", max_time=None)
    assert (run.status, run.gap, run.objective) == ("out of time", 2, 0)


def test_a_false_claim_of_convergence_fails(monkeypatch):
    monkeypatch.setattr(comparing, "certify", lambda *_: Certificate(0.0, 0.5))
    result = compare_solvers(SVC(), X, y, solvers="smo", max_time=None)
    assert result[0].status == "failed"
    assert result.fastest is None


@pytest.mark.parametrize("model", [SVC(loss="squared_hinge", probability=True), NuSVR(), OneClassSVM()], ids=repr)
def test_other_estimators_and_weights(model):
    X, y = sample(model, classes=3)
    before, weight = model.get_params(), np.arange(len(y)) % 3
    solvers = ["gvpm", get_solver("smo"), get_solver("smo", sweeps=2)]
    result = compare_solvers(model, X, y, solvers=solvers, n_jobs=[1], repeats=2, sample_weight=weight, max_time=None)
    assert [(run.solver, run.threads, run.converged) for run in result] == [
        (name, 1, True) for name in ("gvpm", "smo", "smo #3")
    ]
    assert result[0].objective == pytest.approx(result[1].objective, rel=1e-4)
    assert model.get_params() == before
    assert not hasattr(model, "report_")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"solvers": ["smp"]}, "known solvers"),
        ({"solvers": []}, "empty"),
        ({"working_set_sizes": [1]}, "working_set_sizes"),
        ({"n_jobs": [0]}, "n_jobs"),
        ({"max_time": -1}, "max_time"),
        ({"repeats": 0}, "repeats"),
        ({"X": X * np.nan}, "NaN"),
        ({"model": SVC(C=-1)}, "'C'"),
        ({"model": SVC}, "not its class"),
        ({"model": svm.SVC()}, "fastsvm's estimators"),
    ],
)
def test_the_callers_mistakes_raise(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        compare_solvers(**{"model": SVC(), "X": X, "y": y} | options)


def test_the_worker_keeps_its_state_when_its_memory_grows():
    def grow():
        sys.ballast = bytearray(b"x") * 400_000_000
        time.sleep(1.1)  # loky looks at most once a second
        return os.getpid()

    with Worker(int) as worker:
        assert worker.call(None, grow) == worker.call(None, os.getpid)


def test_the_worker_passes_errors_on_and_starts_again_after_a_crash():
    with Worker(lambda: setattr(sys, "prepared", True)) as worker:
        first = worker.call(None, os.getpid)
        with pytest.raises(ValueError, match="many"):
            worker.call(None, int, "many")
        assert worker.call(None, os.getpid) == first
        with pytest.raises(ChildProcessError):
            worker.call(None, os._exit, 3)
        assert worker.call(None, lambda: sys.prepared)


def test_the_time_limit_ends_the_workers_children_too():
    psutil = pytest.importorskip("psutil")
    with Worker(int) as worker:
        sleeper = [sys.executable, "-c", "import time; time.sleep(60)"]
        processes = [psutil.Process(worker.call(None, job)) for job in (os.getpid, lambda: Popen(sleeper).pid)]
        with pytest.raises(TimeoutError):
            worker.call(0.01, time.sleep, 60)
    assert not psutil.pid_exists(processes[0].pid)
    with suppress(psutil.NoSuchProcess):
        for _ in range(1000):  # a signal takes a moment to arrive
            if processes[1].status() == psutil.STATUS_ZOMBIE:
                break
            time.sleep(0.01)
        assert processes[1].status() == psutil.STATUS_ZOMBIE
