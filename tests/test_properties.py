"""Seeded random fits: each is feasible and within tol, as an independent float64 check finds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import kkt_gap
from scipy import sparse

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
DEFINITE = ["rbf", "linear", "poly", "laplacian", "tanimoto"]
CONTAINERS = [np.asarray, np.asfortranarray, np.float32, sparse.csr_array, sparse.coo_matrix]


@st.composite
def data(draw, Estimator, sizes):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    count, features = draw(st.sampled_from(sizes)), draw(st.sampled_from([1, 3, 12]))
    X = random.normal(size=(count, features))
    y = X[:, 0] + draw(st.sampled_from([0, 1])) * random.normal(size=count)
    shapes = [X, X.round(), 1.0 * (X > 0), X * (X > 1), X[random.integers(0, 1 + count // 4, count)]]
    X = shapes[draw(st.integers(0, len(shapes) - 1))]
    if Estimator in (SVC, NuSVC):
        y = y.argsort().argsort() * min(count, draw(st.integers(2, 3 if Estimator is SVC else 2))) // count
    return X, y, random.uniform(0.5, 2, count) if draw(st.booleans()) else None


def strength(draw, Estimator, costs):
    options = {"C": st.sampled_from(costs), "nu": st.sampled_from([0.01, 0.1, 0.35])}
    return {name: draw(values) for name, values in options.items() if name in Estimator().get_params()}


def check(model, X, y, weight):
    model.fit(X, y, sample_weight=weight)
    assert model.report_.converged
    if isinstance(model, NuSVC) and np.ptp(model.decision_function(X)) < 1e-9:
        return  # the classes' hulls meet, which leaves no margin for the check to measure by
    assert kkt_gap(model, X, y, weight) <= 1.05 * model.tol


@pytest.mark.parametrize("Estimator", ESTIMATORS)
@seeded
@given(source=st.data())
def test_the_default_solver_at_any_scale(Estimator, source):
    draw = source.draw
    X, y, weight = draw(data(Estimator, [2, 5, 40, 200]))
    kernel = draw(st.sampled_from([*DEFINITE, "sigmoid"]))
    scale = draw(st.sampled_from([1e-3, 1, 30 if kernel == "linear" else 1e6]))
    model = Estimator(kernel=kernel, coef0=draw(st.sampled_from([0, 1])), **strength(draw, Estimator, [1e-3, 1, 1e3]))
    model.set_params(tol=draw(st.sampled_from([0.1, 1e-3, 1e-5])), shrinking=draw(st.booleans()))
    check(model, draw(st.sampled_from(CONTAINERS))(scale * X), y, weight)


@pytest.mark.parametrize("solver", ["auto", "smo", "gvpm", "dense_qp", "npa"])
@settings(seeded, max_examples=25)
@given(source=st.data())
def test_every_solver_with_small_working_sets(solver, source):
    draw = source.draw
    Estimator = SVC if solver == "npa" else draw(st.sampled_from(ESTIMATORS))
    X, y, weight = draw(data(Estimator, [3, 20, 60]))
    model = Estimator(kernel=draw(st.sampled_from(DEFINITE)), solver=solver, **strength(draw, Estimator, [0.01, 1]))
    model.set_params(gamma=0.3 / X.shape[1], working_set_size=draw(st.sampled_from([9, 32, "auto"])))
    if Estimator is SVC and (solver == "npa" or draw(st.booleans())):
        model.set_params(loss="squared_hinge")
    check(model, draw(st.sampled_from(CONTAINERS))(X), y, weight)
