"""Small class pairs and folds are solved together. They must come out as the loop solves them one by one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import kernel_values, kkt_gap, sample
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastsvm import SVC, NuSVC
from fastsvm.estimators import tournament, training

MODELS = [
    SVC(C=3),
    SVC(C=3, loss="squared_hinge"),
    SVC(kernel="linear", class_weight="balanced"),
    NuSVC(nu=0.3, kernel="poly", coef0=1),
]


@pytest.fixture(params=["one matrix", "several matrices", "own blocks", "mixed"])
def route(request, monkeypatch):
    limits = {
        "several matrices": {"_BAND": 50},
        "own blocks": {"_SMALL": 2, "_TOGETHER": 2},
        "mixed": {"_SMALL": 55, "_TOGETHER": 1},
    }
    for name, value in limits.get(request.param, {}).items():
        monkeypatch.setattr(tournament, name, value)


@pytest.fixture
def loops(monkeypatch):
    """The sizes of the problems that went through the loop."""
    sizes, solve = [], training.solve
    monkeypatch.setattr(
        training, "solve", lambda problem, *a, **k: sizes.append(problem.size) or solve(problem, *a, **k)
    )
    return sizes


def weighted():
    X, y = sample(SVC, rows=200, classes=6)
    return X, y, np.random.default_rng(1).choice([0, 0.5, 1, 2, 3], len(y))


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_batches_give_the_loops_model_and_probabilities(model, loops):
    X, y, weight = weighted()
    model = clone(model).set_params(tol=1e-5, probability=True, random_state=0).fit(X, y, weight)
    assert len(loops) < 9  # of 90; rounding, which differs between builds, decides whether a few linear ones finish
    loops.clear()
    alone = clone(model).set_params(solver="smo").fit(X, y, weight)
    assert len(loops) == 15 * 6
    assert model.report_.converged
    assert model.report_.gap <= 1e-5
    assert kkt_gap(model, X, y, weight) <= 1e-5
    assert model.report_.objective == pytest.approx(alone.report_.objective, rel=1e-6)
    assert model.report_.steps == model.n_iter_.sum()
    assert_allclose(model.predict_proba(X), alone.predict_proba(X), atol=1e-3)


@pytest.mark.usefixtures("route", "four_threads")
def test_threads_do_not_change_the_model():
    X, y, weight = weighted()
    one, four = (SVC(n_jobs=jobs).fit(X, y, weight) for jobs in (1, 4))
    assert_array_equal(one.dual_coef_, four.dual_coef_)
    assert one.report_.objective == four.report_.objective


@pytest.mark.usefixtures("route")
def test_what_a_batch_cannot_certify_goes_through_the_loop(loops):
    X, y, _ = weighted()
    model = SVC(kernel="linear", C=1e6).fit(X, y)
    assert loops
    assert model.report_.converged
    assert kkt_gap(model, X, y) <= model.tol


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_warm_start_is_used(model):
    X, y, weight = weighted()
    model = clone(model).set_params(tol=1e-5, warm_start=True).fit(X, y, weight)
    assert not model.set_params(tol=1e-3).fit(X, y, weight).n_iter_.any()


@pytest.mark.usefixtures("route")
def test_classes_of_one_row_and_of_no_weight():
    X, y, weight = weighted()
    y[:2], weight[:2], weight[y == 3] = (6, 7), 1, 0
    model = SVC(probability=True, tol=1e-6, random_state=0).fit(X, y, weight)
    assert kkt_gap(model, X, y, weight) <= model.tol
    alone = clone(model).set_params(solver="smo").fit(X, y, weight)
    assert_allclose(model.predict_proba(X), alone.predict_proba(X), atol=1e-3)


def test_no_time_means_no_batch():
    X, y, _ = weighted()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert not SVC(max_time=1e-9).fit(X, y).n_iter_.any()


def test_a_callable_is_asked_once_for_few_rows():
    X, y, _ = weighted()
    calls = []
    SVC(kernel=lambda A, B: calls.append((len(A), len(B))) or kernel_values(A, B), probability=True).fit(X, y)
    assert calls == [(200, 200)]


def test_a_warm_start_leaves_no_crumbs_that_would_pin_the_intercept():
    for seed in range(30):
        X, y = sample(SVC, rows=162, features=10, classes=6, seed=seed)
        warm = SVC(gamma=0.1, warm_start=True).fit(X, y).set_params(C=0.1).fit(X, y)
        assert_allclose(warm.intercept_, SVC(gamma=0.1, C=0.1).fit(X, y).intercept_, atol=0.01)


def test_the_loop_goes_on_from_where_a_batch_ended(monkeypatch):
    X, y, _ = weighted()
    starts, solve = [], training.solve
    monkeypatch.setattr(training, "solve", lambda *a, start, **k: starts.append(start) or solve(*a, start=start, **k))
    SVC(kernel="linear", C=1e4).fit(X, y)
    assert starts
    assert all(start.any() for start in starts)


def test_one_step_means_one():
    X, y, _ = weighted()
    with pytest.warns(ConvergenceWarning):
        assert SVC(kernel="linear", C=1e4, max_iter=1).fit(X, y).n_iter_.max() == 1


def test_values_beyond_float32_get_no_float32_block(monkeypatch):
    X, y, _ = weighted()
    monkeypatch.setattr(tournament, "_SMALL", 2)
    monkeypatch.setattr(tournament, "Blocks", None)
    assert SVC(kernel="linear", C=1e-40).fit(1e20 * X, y).report_.converged
