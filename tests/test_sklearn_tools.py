"""The estimators inside scikit-learn's checks, searches and ensembles."""

import io
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import outputs, sample
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, get_solver, register_solver
from fastsvm.qp import registry

TIGHT = 1e-10  # the sample-weight checks compare two fits to seven digits


def expected_failures(estimator):
    return {"check_class_weight_classifiers": "its weights make nu infeasible"} if isinstance(estimator, NuSVC) else {}


@parametrize_with_checks(
    [SVC(tol=TIGHT), NuSVC(nu=0.3, tol=TIGHT), SVR(tol=TIGHT), NuSVR(tol=TIGHT), OneClassSVM(tol=TIGHT)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), SVC()),
        AdaBoostClassifier(SVC(C=300), n_estimators=3, random_state=0),
        AdaBoostRegressor(SVR(), n_estimators=3, random_state=0),
        BaggingClassifier(NuSVC(), n_estimators=3, random_state=0),
        OneVsRestClassifier(SVC()),
        CalibratedClassifierCV(SVC(), ensemble=False),
        TunedThresholdClassifierCV(SVC()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_meta_estimators(model):
    kind = SVR if isinstance(model, AdaBoostRegressor) else SVC
    assert model.fit(*sample(kind, rows=200)).score(*sample(kind, seed=1)) > 0.65


def test_cross_validation_cuts_a_precomputed_matrix_both_ways():
    X, y = sample(SVC)
    stored, built_in = SVC(kernel="precomputed", tol=1e-8), SVC(kernel="linear", tol=1e-8)
    assert_array_equal(cross_val_score(stored, X @ X.T, y), cross_val_score(built_in, X, y))


@pytest.fixture
def plugins():
    """Register a solver that plain pickle cannot store, and one that nothing can."""
    lock = threading.Lock()
    register_solver("mine", lambda sub, tol: get_solver("smo")(sub, tol))
    register_solver("locked", lambda sub, tol: lock and get_solver("smo")(sub, tol))
    yield
    del registry._registered["mine"], registry._registered["locked"]


def test_a_solver_registered_as_a_string_reaches_worker_processes(private_registry):
    register_solver("by_path", "fastsvm.solvers.smo:SMO")
    X, y = np.arange(40.0).reshape(20, 2), np.arange(20) // 10
    assert (
        GridSearchCV(SVC(solver="by_path"), {"C": [1]}, cv=2, n_jobs=2, error_score="raise").fit(X, y).score(X, y) == 1
    )


def test_registered_solvers_reach_worker_processes(plugins):
    X, y = sample(SVC)
    named = GridSearchCV(SVC(solver="mine"), {"C": [0.01, 1]}, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert named.best_params_ == {"C": 1}
    assert named.best_estimator_.report_.solver == "mine"

    nested = BaggingClassifier(SVC(), n_estimators=2, random_state=0)  # cloned again inside the worker
    grid = {"estimator__solver": ["smo", "mine"]}
    scores = GridSearchCV(nested, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y).cv_results_["mean_test_score"]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


@pytest.mark.parametrize(
    "model", [SVC(probability=True), NuSVC(), SVR(solver="mine"), NuSVR(), OneClassSVM()], ids=repr
)
def test_a_pickle_holds_plain_arrays_and_predicts_the_same(model, plugins):
    X, y = sample(model, classes=3)
    model = clone(model).fit(X, y)
    before, ours = outputs(model, X), set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            if not module.startswith("numpy"):
                ours.add(name)
            return super().find_class(module, name)

    restored = Listing(io.BytesIO(pickle.dumps(model))).load()
    assert ours == {type(model).__name__}
    assert b"cloudpickle" not in pickle.dumps(model)
    assert_array_equal(outputs(restored, X), before)
    assert np.array_equal(restored.predict(X), model.predict(X))
