"""probability=True."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracle import sample
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fastsvm import SVC, NuSVC
from fastsvm.estimators.probability import couple, fit_sigmoid


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("Classifier", [SVC, NuSVC])
def test_probabilities_are_calibrated_repeatable_and_leave_the_model_alone(Classifier, classes):
    (X, y), (queries, truth) = (sample(Classifier, rows=400, classes=classes, seed=seed) for seed in (0, 1))
    model = Classifier(probability=True, random_state=0).fit(X, y)
    probabilities = model.predict_proba(queries)
    assert_allclose(probabilities.sum(axis=1), 1)
    reference = CalibratedClassifierCV(getattr(sklearn.svm, Classifier.__name__)(), ensemble=False).fit(X, y)
    assert log_loss(truth, probabilities) < 1.05 * log_loss(truth, reference.predict_proba(queries))

    plain = Classifier().fit(X, y)
    assert_array_equal(model.dual_coef_, plain.dual_coef_)
    assert_array_equal(model.predict(queries), plain.predict(queries))
    assert_array_equal(model.fit(X, y).predict_proba(queries), probabilities)
    assert not np.array_equal(model.set_params(random_state=1).fit(X, y).predict_proba(queries), probabilities)


def test_the_sigmoid_has_libsvms_signs():
    X, y = sample(SVC)
    model = SVC(probability=True, random_state=0).fit(X, y)
    first = 1 / (1 + np.exp(model.probA_ * -model.decision_function(X) + model.probB_))
    assert model.probA_ < 0
    assert_allclose(model.predict_proba(X)[:, 0], first)


def test_folds_do_not_see_the_rows_that_they_score():
    X, _ = sample(SVC, rows=200)
    noise = np.arange(200) % 2
    model = SVC(C=100, gamma=5, probability=True, random_state=0).fit(X, noise)
    assert model.score(X, noise) == 1
    assert np.abs(model.predict_proba(sample(SVC, seed=1)[0]) - 0.5).mean() < 0.1


@pytest.mark.parametrize("counts", [(1, 1), (1, 30), (2, 3, 30)])
def test_classes_smaller_than_the_number_of_folds(counts):
    y = np.repeat(range(len(counts)), counts)
    X = sample(SVC, rows=len(y))[0] + 3 * y[:, None]
    probabilities = SVC(probability=True, random_state=0).fit(X, y).predict_proba(X)
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_sigmoid_is_the_logistic_regression_on_platts_targets(scale):
    random = np.random.default_rng(0)
    values, weight = random.normal(size=200), random.integers(1, 4, 200).astype(float)
    positive = random.random(200) < expit(3 * values - 1)
    target = np.where(positive, 1 - 1 / (weight[positive].sum() + 2), 1 / (weight[~positive].sum() + 2))
    both = np.r_[values, values][:, None], np.repeat([0, 1], 200), np.r_[weight * target, weight * (1 - target)]
    reference = LogisticRegression(C=1e12, tol=1e-10).fit(*both)
    expected = [reference.coef_.item() / scale, reference.intercept_.item()]
    assert_allclose(fit_sigmoid(values * scale, positive, weight), expected, rtol=1e-5)


def test_coupling_recovers_probabilities_from_their_exact_ratios():
    truth = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = np.triu_indices(5, 1)
    log_odds = np.log(truth[:, first] / truth[:, second])
    assert_allclose(couple(log_odds, -np.ones(10), np.zeros(10), np.ones(5, dtype=bool)), truth, atol=1e-9)
