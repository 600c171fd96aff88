"""Problems on which SVM solvers hang or go wrong: certified where float64 allows, and an honest warning elsewhere."""

import warnings

import numpy as np
import pytest
from oracle import kkt_gap, outputs
from problems import noisy
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

X, y = noisy(700)
TARGETS = X[:, 0] + np.sin(2 * X[:, -1]) + y / 4
UNSCALED = X * [1e-2, 1, 30, 1000, 5] + [0, 10, 100, 0, 50]
CLUSTERS = X + 1e5 * (np.arange(700) % 3)[:, None]
REPEATED = X[np.arange(700) % 25]
WILD = X * np.where(np.arange(700) == 5, 1e6, 1)[:, None]
HUGE_COLUMN = sparse.csr_array(X * (np.abs(X) > 1) * [1, 1, 1e5, 1, 1])

SOLVABLE = {
    "unscaled, linear": (SVC(kernel="linear", C=100), UNSCALED, y),
    "unscaled, wide Gaussian": (SVC(gamma=1e-8, C=1e7), UNSCALED, y),
    "unscaled, nu": (NuSVC(kernel="linear", nu=0.6), UNSCALED, y),
    "unscaled, one class": (OneClassSVM(kernel="linear"), UNSCALED, None),
    "unscaled, regression": (SVR(kernel="linear", C=10), UNSCALED, TARGETS),
    "huge C, linear": (SVC(kernel="linear", C=1e8), X, y),
    "huge C, Gaussian": (SVC(gamma=0.01, C=1e8), X, y),
    "huge C, squared hinge": (SVC(kernel="linear", C=1e6, loss="squared_hinge"), X, y),
    "huge C, squared hinge, one feature": (SVC(gamma=1, C=1e8, loss="squared_hinge"), X[:, :1], y),
    "huge C, sigmoid": (SVC(kernel="sigmoid", gamma=0.2, C=1e8), X, y),
    "huge C, regression": (SVR(gamma=1, C=1e7), X[:, :1], 1e4 * TARGETS),
    "huge C, nu regression": (NuSVR(gamma=0.01, C=1e6), X, TARGETS),
    "costs far apart": (SVC(C=1e6, class_weight={1: 1e-8}), X, y),
    "costs far apart, huge column": (SVC(kernel="linear", C=1e4, class_weight={1: 1e-8}), HUGE_COLUMN, y),
    "huge polynomial": (SVC(kernel="poly", degree=4, gamma=5, coef0=1), X, y),
    "tiny polynomial, wild row": (SVC(kernel="poly", degree=2, gamma=1e-9, C=1e6), WILD, y),
    "rows of zeros, huge C": (SVC(kernel="linear", C=1e6), X[:, :1].round(), y),
    "repeated rows": (SVC(C=1e8), REPEATED, y),
    "repeated rows, regression": (SVR(C=1e6), REPEATED, TARGETS),
    "each row with both labels": (SVC(C=1e6), np.r_[X, X], np.r_[y, -y]),
    "far clusters": (SVC(gamma=0.2, C=100), CLUSTERS, y),
    "far clusters, Laplacian": (NuSVR(kernel="laplacian", gamma=0.2), CLUSTERS, TARGETS),
    "wild row": (SVC(gamma=0.2, C=100), WILD, y),
    "wild row, linear": (SVC(kernel="linear", C=10), WILD, y),
    "huge column": (SVC(gamma=0.2, C=100), HUGE_COLUMN, y),
    "huge column, linear": (SVC(kernel="linear", C=0.1), HUGE_COLUMN, y),
    "tiny tol": (SVC(gamma=0.2, tol=1e-11), X, y),
    "large tol": (SVC(tol=1), X, y),
}
BEYOND_FLOAT64 = {
    "tiny tol": (SVC(tol=1e-18), X, y),
    "tiny tol, huge C": (SVC(kernel="linear", C=1e8, tol=1e-12), X, y),
    "tiny tol, huge targets": (SVR(tol=1e-9, C=1e9), X[:300], 1e9 * TARGETS[:300]),
    "far off, linear": (SVC(kernel="linear", C=1e5), X + 1e5, y),
    "far off, cubic": (SVC(kernel="poly", gamma=1, C=1e6), X[:, :1] + 1e4, y),
    "unscaled, quintic": (SVC(kernel="poly", degree=5, gamma=1, coef0=10, C=1e3), 100 + 20 * X[:, :1], y),
    "very wild row": (SVC(kernel="linear", C=1e7), WILD * np.where(np.abs(WILD) > 1e3, -1e3, 1), y),
}


@pytest.mark.parametrize("name", SOLVABLE)
def test_certified_under_default_settings(name):
    model, rows, targets = SOLVABLE[name]
    model = clone(model).fit(rows, targets)
    assert model.report_.converged
    assert model.report_.steps < 500
    assert kkt_gap(model, rows, targets) <= 1.1 * model.tol


@pytest.mark.parametrize("name", BEYOND_FLOAT64)
def test_beyond_float64_it_stops_soon_with_a_sane_model_and_says_why(name):
    model, rows, targets = BEYOND_FLOAT64[name]
    with pytest.warns(ConvergenceWarning, match=r"gap of \d.*float64.*Raise tol") as caught:
        model = clone(model).fit(rows, targets)
    assert len(caught) == 1
    assert not model.report_.converged
    assert model.report_.steps < 100
    assert kkt_gap(model, rows, targets) < 1000
    assert np.isfinite(outputs(model, rows)).all()


def test_a_gap_that_meets_tol_only_by_the_luck_of_rounding_is_not_convergence():
    rows, labels = noisy(600, 1)
    with pytest.warns(ConvergenceWarning, match="float64"):
        assert not SVC(kernel="linear", C=1e5).fit(rows + 3e4, labels).report_.converged


@pytest.mark.parametrize("size", ["auto", 50])
@pytest.mark.parametrize("solver", ["smo", "gvpm", "npa"])
def test_a_named_solver_that_crawls_stops_and_points_to_auto(solver, size):
    loss = "squared_hinge" if solver == "npa" else "hinge"
    model = SVC(kernel="linear", C=1e6, loss=loss, solver=solver, working_set_size=size)
    with pytest.warns(ConvergenceWarning, match=f"gap of .*'{solver}' stalled.*solver='auto'"):
        model.fit(UNSCALED[:100], y[:100])
    assert not model.report_.converged
    assert model.report_.steps < 3000
    assert model.tol < kkt_gap(model, UNSCALED[:100], y[:100]) < np.inf


@pytest.mark.parametrize(
    ("model", "scale"),
    [
        (SVC(kernel="poly", gamma=1, degree=200), 100),
        (SVC(kernel="linear"), 1e160),
        (SVR(), 1e200),
        (OneClassSVM(kernel="poly", gamma=1), 1e60),
    ],
)
def test_overflow_is_named(model, scale):
    with pytest.raises(ValueError, match="overflow"):
        model.fit(scale * X, y)


@pytest.mark.parametrize("scale", [1e-140, 1e-25, 1e25, 1e140])
@pytest.mark.parametrize("model", [SVC(kernel="linear"), SVR(kernel="linear"), NuSVC(kernel="linear"), SVC()])
def test_extreme_scales_never_give_a_nan_model(model, scale):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = clone(model).fit(scale * X[:200], y[:200])
    assert np.isfinite(outputs(model, scale * X)).all()
    assert np.isfinite(model.report_.gap)


def test_a_low_rank_problem_larger_than_any_block_takes_few_steps():
    """The worst violators alone can hardly move here. Blocks that sample all the data can."""
    X, y = noisy(8000)
    model = SVC(kernel="linear", C=1e5, max_iter=40).fit(X, y)
    margins = y * (X @ model.coef_[0] + model.intercept_[0])
    alpha = np.zeros(len(y))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    assert margins[alpha < 1e5].min() >= 1 - 1e-3
    assert margins[alpha > 0].max() <= 1 + 1e-3


def test_clusters_a_moderate_way_apart_keep_a_tight_tol():
    apart = X + 35 * (np.arange(700) % 3)[:, None]
    model = SVC(gamma=0.2, C=1e5, tol=1e-8).fit(apart, y)
    assert kkt_gap(model, apart, y) <= 1.1e-8
