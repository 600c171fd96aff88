"""Weights mean repeat counts, in every estimator."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import kkt_gap, outputs, sample
from sklearn.base import clone

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

MODELS = [
    SVC(),
    SVC(class_weight="balanced"),
    SVC(loss="squared_hinge", class_weight={1: 4}),
    NuSVC(class_weight="balanced"),
    SVR(),
    NuSVR(),
    OneClassSVM(),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_weight_repeats_or_removes_its_row(model):
    X, y = sample(model, classes=3)
    weight = np.random.default_rng(0).integers(0, 4, len(X))
    X[weight == 0] *= 5  # would change gamma="scale"
    weighted = clone(model).set_params(tol=1e-9).fit(X, y, weight)
    repeated = clone(weighted).fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(outputs(weighted, X), outputs(repeated, X), atol=1e-6)
    assert weight[weighted.support_].all()
    assert_array_equal(weighted.support_vectors_, X[weighted.support_])


def test_nu_svc_honours_class_weight():
    X, y = sample(NuSVC)
    by_class = NuSVC(nu=0.4, class_weight={1: 3}, gamma=0.2).fit(X, y)
    assert kkt_gap(by_class, X, y) <= 1.001e-3
    assert_array_equal(by_class.dual_coef_, NuSVC(nu=0.4, gamma=0.2).fit(X, y, np.where(y, 3, 1)).dual_coef_)


@pytest.mark.parametrize("absent", [[0], [1], [0, 3]])
@pytest.mark.parametrize("Classifier", [SVC, NuSVC])
def test_a_class_without_weight_keeps_its_place_and_is_never_predicted(Classifier, absent):
    X, y = sample(Classifier, classes=4)
    kept = ~np.isin(y, absent)
    model = Classifier(class_weight="balanced", probability=True, random_state=0, tol=1e-8)
    without, model = clone(model).fit(X[kept], y[kept]), model.fit(X, y, kept)
    assert_array_equal(model.classes_, range(4))
    assert not model.n_support_[absent].any()
    assert_array_equal(model.predict(X), without.predict(X))
    assert not np.isin(model.decision_function(X).argmax(axis=1), absent).any()
    assert_allclose(np.delete(model.predict_proba(X), absent, axis=1), without.predict_proba(X), atol=1e-5)
    assert (model.predict_log_proba(X)[:, absent] == -np.inf).all()
    by_class = Classifier(class_weight=dict.fromkeys(absent, 0)).fit(X, y)
    assert not np.isin(by_class.predict(X), absent).any()


@pytest.mark.parametrize("Estimator", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize(
    ("weight", "cause"),
    [
        ([1, 1, -1, 1], "negative"),
        ([0] * 4, "zero"),
        ([1, 1, np.nan, 1], "NaN"),
        ([1] * 3, "shape"),
        ([[1] * 4], "shape"),
    ],
)
def test_bad_sample_weights(Estimator, weight, cause):
    with pytest.raises(ValueError, match=f"sample_weight.*{cause}"):
        Estimator().fit(np.eye(4), [0, 0, 1, 1], weight)


@pytest.mark.parametrize(
    ("class_weight", "cause"),
    [({0: -1}, "negative"), ({0: 0, 1: 0}, "zero"), ({0: 0}, "two classes"), ({7: 1}, "not in")],
)
def test_bad_class_weights(class_weight, cause):
    with pytest.raises(ValueError, match=cause):
        SVC(class_weight=class_weight).fit(np.eye(4), [0, 0, 1, 1])


def test_an_infeasible_nu_states_the_largest_feasible_one_before_any_work():
    X, y = sample(NuSVC, rows=65)[0], np.repeat([0, 1, 2], [20, 40, 5])
    with pytest.raises(ValueError, match="infeasible") as error:
        NuSVC(kernel=lambda A, B: pytest.fail("the kernel was called")).fit(X, y)
    largest = float(re.search(r"largest feasible nu is ([\d.]+),", str(error.value))[1])
    assert largest == pytest.approx(10 / 45, rel=1e-5)
    for nu in (largest, 10 / 45):
        assert kkt_gap(NuSVC(nu=nu, probability=True).fit(X, y), X, y) <= 1.001e-3
