"""The neutral check agrees with the tests' own oracle, and cannot be fooled."""

import numpy as np
import pytest
from oracle import kernel_values, kkt_gap, objective, sample
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
MODELS = [
    SVC(C=3, class_weight="balanced"),
    SVC(loss="squared_hinge", class_weight={1: 4}),
    NuSVC(nu=0.3),
    SVR(C=3),
    NuSVR(nu=0.4),
    OneClassSVM(nu=0.2),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_it_finds_the_gap_and_objective_of_every_estimator(model, classes, weighted):
    X, y = sample(model, rows=150, classes=classes)
    weight = np.random.default_rng(1).integers(4, size=len(y)) if weighted else None
    model = clone(model).fit(X, y, weight)
    found = certify(model, X, y, weight)
    assert found.gap <= model.tol
    assert found.gap == pytest.approx(model.report_.gap, abs=1e-8)
    assert found.objective == pytest.approx(model.report_.objective, rel=1e-5)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_sees_an_unfinished_fit_whatever_the_report_says(model):
    X, y = sample(model, classes=3)
    model = clone(model).set_params(max_iter=2, working_set_size=8).fit(X, y)
    del model.report_, model.kernel_, model.support_vectors_
    assert 10 * model.tol < certify(model, X, y).gap < np.inf


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_sees_a_wrong_intercept_and_broken_constraints(model):
    X, y = sample(model)
    model = clone(model).fit(X, y)
    model.intercept_ = model.intercept_ + 0.5
    assert 0.01 < certify(model, X, y).gap < np.inf
    model.dual_coef_[0, 0] *= 0.9
    assert certify(model, X, y).gap == np.inf
    model.dual_coef_[0, 0] = np.nan
    assert certify(model, X, y).gap == np.inf


def test_it_sees_coefficients_beyond_their_bounds():
    X, y = sample(SVC)
    assert certify(SVC(C=2).fit(X, y).set_params(C=1), X, y).gap == np.inf


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly", "sigmoid", "tanimoto"])
@pytest.mark.parametrize("gamma", ["scale", "auto", "each"])
@pytest.mark.parametrize("density", [1, 0.015])
def test_every_kernel_dense_or_sparse(kernel, gamma, density):
    random = np.random.default_rng(0)
    X = sparse.csr_array(random.random((400, 100)) * (random.random((400, 100)) < density))
    X, y = X.toarray() if density == 1 else X, random.integers(2, size=400)
    gamma = random.random(100) / 50 if gamma == "each" else gamma
    model = SVC(kernel=kernel, gamma=gamma, coef0=0.5, degree=2, max_iter=3, working_set_size=150).fit(X, y)
    found = certify(model, X, y)
    assert found.gap == pytest.approx(kkt_gap(model, X, y), abs=1e-8)
    assert found.objective == pytest.approx(objective(model, X, y), rel=1e-9)


def test_precomputed_and_callable_kernels():
    X, y = sample(SVC, classes=3)
    words = np.array(["".join(sorted("abcde"[i] for i in np.flatnonzero(row > 0))) for row in X])
    for kernel, data in [
        ("precomputed", kernel_values(X, X)),
        (kernel_values, X),
        (lambda A, B: np.array([[len(set(a) & set(b)) for b in B] for a in A]), list(words)),
    ]:
        model = SVC(kernel=kernel).fit(data, y)
        assert certify(model, data, y).gap == pytest.approx(model.report_.gap, abs=1e-8)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_it_judges_libsvm_too(name):
    model = getattr(svm, name)()
    X, y = sample(model, classes=3)
    assert certify(model.fit(X, y), X, y).gap < 1.1e-3
    assert certify(model.set_params(tol=0.5).fit(X, y), X, y).gap > 0.01


def test_corner_cases():
    X, y = sample(SVC, classes=3)
    assert certify(SVC(C=np.inf, gamma=2).fit(X, y), X, y).gap <= 1e-3
    assert certify(SVC(class_weight={0: 0}).fit(X, y), X, y).gap <= 1e-3
    assert certify(SVR(epsilon=100).fit(X, y), X, y).gap == 0  # no support vectors
    assert certify(NuSVR(nu=1, C=100).fit(X, y), X, y).gap <= 1e-3  # the tube closes
    assert certify(NuSVC(kernel="linear", nu=0.01).fit(X, y), X, y).gap <= 1e-3  # no margin
    assert certify(OneClassSVM(nu=1).fit(X), X).gap <= 1e-3


def test_bad_input():
    X, y = sample(SVC)
    model = SVC().fit(X, y)
    with pytest.raises(TypeError, match="Ridge"):
        certify(Ridge(), X, y)
    with pytest.raises(NotFittedError):
        certify(SVC(), X, y)
    with pytest.raises(ValueError, match="rows"):
        certify(model, X[1:], y[1:])
    with pytest.raises(ValueError, match="y must"):
        certify(model, X)
    with pytest.raises(ValueError, match="3 classes"):
        certify(model, X, np.arange(len(y)) % 3)


@pytest.mark.parametrize("width", [0, 10**6])
def test_a_huge_column_does_not_drown_the_distances(width):
    X, y = sample(SVC, rows=500)
    X[:100, 0] += 1e8
    rows = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), width))], format="csr") if width else X
    model = SVC(gamma=0.2).fit(rows, y)
    assert certify(model, rows, y).gap == pytest.approx(model.report_.gap, abs=1e-6)
