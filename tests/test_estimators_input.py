"""Bad input gets an error that names the cause, and the caller's arrays are never changed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import outputs, sample
from scipy import sparse

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, WidthSearchCV

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
BAD_VALUES = {
    "C": [0, -1, np.nan, "1"],
    "nu": [0, 1.5],
    "epsilon": [-1, np.inf],
    "gamma": [-1, np.nan, "wide", [1, 2], [1, 1, -1, 1, 1]],
    "kernel": ["gauss", None],
    "degree": [-1, 1.5],
    "coef0": [np.inf],
    "tol": [0, None],
    "loss": ["log"],
    "class_weight": ["even", [1, 2]],
    "decision_function_shape": [None],
    "max_iter": [-2, 1.5],
    "max_time": [-1],
    "cache_size": [-1, "big"],
    "working_set_size": [1, 2.5],
    "n_jobs": [0],
    "solver": ["nope", 3],
    "callback": [3],
    "random_state": ["seed", -1, 2**32],
    "probability": ["yes"],
    "shrinking": ["no"],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name in BAD_VALUES for value in BAD_VALUES[name]])
def test_a_bad_parameter_is_named(name, value):
    for Estimator in (E for E in ESTIMATORS if name in E().get_params()):
        with pytest.raises(TypeError if (name, value) == ("solver", 3) else ValueError, match=name):
            Estimator(**{name: value}).fit(*sample(Estimator))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "sigmoid", "laplacian", "tanimoto"])
def test_values_that_are_not_finite(kernel, value, cause, container):
    X, y = sample(SVC)
    model = SVC(kernel=kernel).fit(container(X), y)
    X[7, 2] = value
    for call in (model.predict, model.decision_function, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=cause):
            call(container(X))


@pytest.mark.parametrize(
    ("model", "X", "y", "cause"),
    [
        (SVC(), np.eye(3), [1, 1, 1], "two classes"),
        (SVC(), np.eye(3), [0.5, 1.5, 2.5], "continuous"),
        (SVC(), np.eye(3), [0, 1], "inconsistent numbers"),
        (SVC(), np.arange(3), [0, 1, 1], "2D array"),
        (SVC(kernel="precomputed"), np.ones((3, 2)), [0, 1, 1], "square"),
        (SVC(kernel="poly", gamma=1, degree=9), 1e60 * np.eye(3), [0, 1, 1], "overflow"),
        (SVR(), np.eye(3), [0, 1, np.nan], "NaN"),
        (SVR(), np.eye(3), np.array([0, 1, np.inf], dtype=object), "infinity"),
        (SVR(kernel=np.inner), np.eye(3), [0, 1], "inconsistent numbers"),
        (SVR(kernel=np.inner), np.eye(3), None, "requires y"),
        (NuSVR(C=np.inf), np.eye(3), [0, 1, 2], "finite"),
    ],
)
def test_bad_data(model, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)


def test_regression_targets_passed_as_classes_are_refused_before_any_work():
    with pytest.raises(ValueError, match=r"30000 classes.*limit is 2000.*SVR"):
        SVC(kernel=lambda A, B: pytest.fail("the kernel was called")).fit(np.zeros((30_000, 1)), np.arange(30_000))


@pytest.mark.parametrize("Estimator", ESTIMATORS)
@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "F"), (np.float32, "C"), (np.int64, "C"), (np.uint8, "F")])
def test_read_only_arrays_of_any_type_and_order(Estimator, dtype, order):
    X, y = sample(Estimator)
    X = np.round(10 * X + 50)
    given, weight, gamma = X.astype(dtype, order=order), np.linspace(1, 2, len(X)), np.full(5, 0.002)
    for array in (given, y, weight, gamma):
        array.flags.writeable = False
    model = Estimator(gamma=gamma, tol=1e-8).fit(given, y, weight)
    assert not np.shares_memory(model.support_vectors_, given)
    assert_allclose(outputs(model, given), outputs(Estimator(gamma=0.002, tol=1e-8).fit(X, y, weight), X), atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "tanimoto"])
def test_a_bit_that_is_set_twice_counts_once(kernel):
    X, y = sample(SVC)
    once = sparse.csr_array(X > 0)
    twice = sparse.csr_array((once.data.repeat(2), once.indices.repeat(2), 2 * once.indptr), once.shape)
    expected = SVC(kernel=kernel, tol=1e-8).fit(X > 0, y).decision_function(X > 0)
    assert_allclose(SVC(kernel=kernel, tol=1e-8).fit(twice, y).decision_function(twice), expected, atol=1e-6)


def test_feature_names_are_kept_checked_and_dropped():
    X, y = sample(SVC)
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = SVC().fit(frame, pd.Series(y).map({0: "no", 1: "yes"}))
    assert_array_equal(model.feature_names_in_, list("abcde"))
    assert set(model.predict(frame)) == {"no", "yes"}
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("edcba")])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("gap", [None, pd.NA, np.nan])
def test_a_missing_label_is_named(gap):
    with pytest.raises(ValueError, match="missing labels"):
        SVC().fit(np.eye(4), np.array(["a", "b", gap, "a"], dtype=object))


def test_labelled_widths_must_be_in_the_order_of_the_columns():
    X, y = sample(SVC)
    frame = pd.DataFrame(X).add_prefix("x")
    gamma = pd.Series(np.arange(X.shape[1]), frame.columns)
    for model in (SVC(gamma=gamma[::-1]), WidthSearchCV(SVC(gamma=gamma[::-1]))):
        with pytest.raises(ValueError, match="index differs from the columns"):
            model.fit(frame, y)
    for widths in (gamma, gamma.reset_index(drop=True)):
        assert_array_equal(SVC(gamma=widths).fit(frame, y).kernel_.gamma, gamma)
    with pytest.raises(ValueError, match="an array with one per feature"):
        SVC(gamma=gamma.to_dict()).fit(frame, y)


def test_a_missing_weight_is_named():
    with pytest.raises(ValueError, match="sample_weight must hold a number"):
        SVC().fit(np.eye(3), [0, 1, 1], [1, pd.NA, 1])
