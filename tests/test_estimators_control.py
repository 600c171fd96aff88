"""Stopping, resuming, watching and interrupting a fit."""

import pickle
import threading
import warnings
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import kkt_gap, outputs, sample
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, get_solver
from fastsvm.estimators import training

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def fit_with_one_warning(model, *data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*data)
    assert [(warning.category, warning.filename) for warning in caught] == [(ConvergenceWarning, __file__)]
    return str(caught[0].message)


@pytest.fixture
def two_threads(monkeypatch):
    """Make the pairs run side by side, whatever their size and the machine's cores."""
    monkeypatch.setattr("fastsvm.runtime.threads.thread_count", lambda n_jobs: n_jobs or 2)
    monkeypatch.setattr(training, "_TINY_WORK", 0)


@pytest.mark.parametrize("Estimator", ESTIMATORS)
@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"max_iter": 0}, {"max_time": 0}, {"callback": lambda _: True}])
def test_a_fit_cut_short_warns_once_is_usable_and_can_be_resumed(Estimator, limit):
    X, y = sample(Estimator, classes=3)
    model = Estimator(working_set_size=4, warm_start=True, **limit)
    if Estimator is SVC:
        model.set_params(probability=True)
    assert "gap" in fit_with_one_warning(model, X, y)
    assert (model.fit_status_, model.report_.converged) == (1, False)
    assert np.isfinite(outputs(model, X)).all()
    assert np.all(model.n_iter_ == limit.get("max_iter", model.n_iter_))
    model.set_params(max_iter=-1, max_time=None, callback=None, working_set_size="auto").fit(X, y)
    assert model.fit_status_ == 0
    assert kkt_gap(model, X, y) <= 1.01e-3


@pytest.fixture
def step_clock(monkeypatch):
    """Replace the clock with one that advances a second per step, and hand out the callback that drives it."""
    steps, solve = [], training.solve

    def solve_by_steps(*arguments, max_time, max_steps, **options):
        return solve(*arguments, max_steps=None if max_time is None else int(np.ceil(max_time)), **options)

    monkeypatch.setattr(training, "solve", solve_by_steps)
    monkeypatch.setattr(training, "perf_counter", lambda: len(steps))
    monkeypatch.setattr("fastsvm.estimators.base.perf_counter", lambda: len(steps))
    return lambda progress: steps.append(progress)


def test_max_time_is_shared_fairly_between_the_pairs(step_clock):
    model = SVC(working_set_size=2, max_time=30, callback=step_clock)
    fit_with_one_warning(model, *sample(SVC, classes=4))
    assert_array_equal(model.n_iter_, [5] * 6)


def test_a_hard_pair_gets_the_time_that_easy_ones_leave(step_clock):
    X, y = sample(SVC, classes=3)
    X[y == 2] += 100
    model = SVC(C=100, gamma=0.2, working_set_size=2, callback=step_clock).fit(X, y)
    needed = model.n_iter_.sum()
    assert model.n_iter_[0] > 2 * needed / 3  # more than its share
    assert model.set_params(max_time=2 * needed).fit(X, y).report_.converged


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("Estimator", ESTIMATORS)
def test_a_warm_start_from_the_solution_has_nothing_to_do(Estimator, classes):
    X, y = sample(Estimator, classes=classes)
    model = Estimator(tol=1e-5, warm_start=True).fit(X, y)
    before = outputs(model, X)
    model = pickle.loads(pickle.dumps(model)).set_params(tol=1e-3).fit(X, y)
    assert not np.any(model.n_iter_)
    assert_allclose(outputs(model, X), before, atol=1e-3)


@pytest.mark.parametrize("Estimator", ESTIMATORS)
def test_a_warm_start_after_any_change_reaches_the_new_solution(Estimator):
    X, y = sample(Estimator, classes=3)
    model = Estimator(warm_start=True).fit(X, y)
    for change in (
        {"C": 10},
        {"C": 0.1},
        {"nu": 0.3},
        {"gamma": 1},
        {"class_weight": {1: 2}},
        {"loss": "squared_hinge"},
    ):
        if change.keys() <= model.get_params().keys():
            assert kkt_gap(model.set_params(**change).fit(X, y), X, y) <= 1.01e-3
    weight = np.arange(len(X)) % 3
    assert kkt_gap(model.fit(X, y, weight), X, y, weight) <= 1.01e-3
    for other in (sample(Estimator, classes=2), sample(Estimator, rows=50), sample(Estimator, rows=50, seed=1)):
        assert kkt_gap(model.fit(*other), *other) <= 1.01e-3


@pytest.mark.parametrize("Estimator", [SVC, SVR])
def test_a_warm_start_keeps_bounded_variables_at_their_new_bound(Estimator):
    X, y = sample(Estimator)
    weight = np.linspace(1, 2, len(X))
    model = Estimator(C=0.3, warm_start=True).fit(X, y, weight)
    before = model.dual_coef_
    fit_with_one_warning(model.set_params(C=0.7, max_iter=0), X, y, weight)
    assert_allclose(model.dual_coef_, before * 7 / 3)


def test_a_warm_start_keeps_a_solution_that_c_does_not_touch():
    X, y = sample(SVC)
    model = SVC(C=1e3, gamma=3, tol=1e-5, warm_start=True).fit(X, y)
    assert model.set_params(C=1e4, tol=1e-3).fit(X, y).n_iter_ == 0


def test_the_callback_sees_each_step_in_the_callers_thread(two_threads):
    seen = []
    model = SVC(working_set_size=8, callback=lambda progress: seen.append((threading.get_ident(), progress.gap)))
    model.fit(*sample(SVC, classes=3))
    assert len(seen) == model.n_iter_.sum() == model.report_.steps
    assert {thread for thread, _ in seen} == {threading.get_ident()}


@pytest.mark.parametrize("model", [SVC(probability=True), SVR()], ids=repr)
def test_one_bar_with_the_gap_if_verbose_and_silence_otherwise(model, capfd):
    X, y = sample(model, classes=3)
    clone(model).fit(X, y).predict(X)
    assert capfd.readouterr() == ("", "")
    model = clone(model).set_params(verbose=True).fit(X, y)
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "100%" in err.split("\r")[-1]
    assert f"gap={model.report_.gap:.1e}" in err.split("\r")[-1]


def test_the_bar_fills_where_a_pair_has_fewer_rows_than_folds(capfd):
    SVC(probability=True, verbose=True).fit(np.arange(6.0)[:, None], [0, 0, 1, 1, 2, 2])
    assert "100%" in capfd.readouterr().err.split("\r")[-1]


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("Estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("change", "error"), [({"callback": interrupt}, KeyboardInterrupt), ({"gamma": [1, 2]}, ValueError)]
)
def test_a_failed_fit_leaves_the_estimator_as_it_was(Estimator, change, error):
    X, y = sample(Estimator)
    other = sample(Estimator, features=3, classes=3)
    fresh, fitted = Estimator(**change), Estimator().fit(X, y)
    before, state = outputs(fitted, X), dict(vars(fitted.set_params(**change)))
    for model in (fresh, fitted):
        with pytest.raises(error):
            model.fit(*other)
    assert vars(fitted).keys() == state.keys()
    assert all(getattr(fitted, name) is value for name, value in state.items())
    assert_array_equal(outputs(fitted, X), before)
    with pytest.raises(NotFittedError):
        fresh.predict(X)


@pytest.mark.parametrize(("in_main", "error"), [(True, KeyboardInterrupt), (False, ZeroDivisionError)])
def test_an_exception_in_one_thread_stops_the_others(two_threads, in_main, error):
    both_solving, calls, stopped = threading.Barrier(2, timeout=30), count(), []

    def solver(sub, tol):
        if next(calls) < 2:
            both_solving.wait()
        if (threading.current_thread() is threading.main_thread()) == in_main:
            raise error
        stopped.append(any(sub.stop() or threading.Event().wait(0.001) for _ in range(30_000)))
        return get_solver("smo")(sub, tol)

    threads = threading.active_count()
    with pytest.raises(error):
        SVC(solver=solver).fit(*sample(SVC, classes=6))
    assert stopped == [True]
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("model", "rows", "classes"),
    [(SVC(probability=True, random_state=0), 900, 5), (NuSVC(), 3000, 2), (SVR(), 1500, 0)],
)
def test_models_are_bit_identical_at_any_n_jobs(model, rows, classes, monkeypatch):
    monkeypatch.setattr(training, "_TINY_WORK", 0)
    X, y = sample(model, rows=rows, classes=classes)
    one, many = (clone(model).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, None))
    for name in ("support_", "dual_coef_", "intercept_", "n_iter_", "probA_"):
        assert_array_equal(getattr(one, name, 0), getattr(many, name, 0))
    assert_array_equal(outputs(one, X), outputs(many, X))


@pytest.mark.parametrize("Estimator", ESTIMATORS)
def test_shrinking_and_a_tiny_cache_do_not_change_the_answer(Estimator):
    X, y = sample(Estimator, rows=300)
    model = Estimator(shrinking=False, cache_size=1e-3, working_set_size=32).fit(X, y)
    assert kkt_gap(model, X, y) <= 1.01e-3
