"""The estimators give scikit-learn's answers, and solutions that an independent check certifies."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracle import dense, kernel_values, kkt_gap, objective, outputs, sample
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.preprocessing import scale

import fastsvm
from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
TOL = 1.001e-3
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def assert_alike(found, expected, tolerance):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("Estimator", ESTIMATORS)
def test_defaults_are_scikit_learns(Estimator):
    ours, theirs = Estimator().get_params(), getattr(sklearn.svm, Estimator.__name__)().get_params()
    assert {name for name in theirs if ours[name] != theirs[name]} <= {"cache_size", "probability"}
    assert all(f"{name} :" in Estimator.__doc__ for name in ours)
    ported = Estimator(**theirs).fit(*sample(Estimator))
    assert not hasattr(ported, "predict_proba")


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("Estimator", "classes"), [*((E, 2) for E in ESTIMATORS), (SVC, 4), (NuSVC, 4)])
def test_same_model_as_scikit_learn(Estimator, classes, kernel):
    X, y = sample(Estimator, classes=classes)
    X += 2 * (Estimator is OneClassSVM)  # around the origin, the linear solution is 0 and not unique
    X[:, 1] += y * (Estimator is NuSVC)  # and so it is where the classes overlap too much for nu
    options = {"kernel": kernel, "coef0": 1, "tol": 1e-7} | ({"nu": 0.81} if "nu" in Estimator().get_params() else {})
    ours = Estimator(**options).fit(X, y)
    theirs = getattr(sklearn.svm, Estimator.__name__)(**options).fit(X, y)
    for name in ("support_", "support_vectors_", "n_support_", "shape_fit_", "fit_status_", "n_features_in_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    for name in ("dual_coef_", "intercept_", "coef_", "offset_", "class_weight_", "classes_"):
        assert hasattr(ours, name) == hasattr(theirs, name)
        if hasattr(theirs, name):  # LIBSVM keeps kernel values in float32
            assert_alike(getattr(ours, name), getattr(theirs, name), 2e-3)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    queries = sample(Estimator, seed=2)[0]
    for method in ("predict", "decision_function", "score_samples"):
        if hasattr(theirs, method):
            expected = getattr(theirs, method)(queries)
            assert_alike(getattr(ours, method)(queries), expected, 1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "laplacian", "tanimoto"])
@pytest.mark.parametrize("Estimator", ESTIMATORS)
def test_every_kernel_is_certified_with_weights_and_a_gamma_per_feature(Estimator, kernel):
    X, y = sample(Estimator, classes=3)
    weight = np.random.default_rng(0).integers(0, 4, len(X))
    model = Estimator(kernel=kernel, gamma=np.array([0.3, 0, 0.1, 0.02, 0.5]), coef0=0.5)
    if Estimator is NuSVC:
        model.set_params(nu=0.9, class_weight="balanced")  # so that the sigmoid kernel leaves a positive margin
    assert model.fit(X, y, weight).report_.converged
    assert kkt_gap(model, X, y, weight) <= TOL


@pytest.mark.parametrize("size", [50, 1000])
@pytest.mark.parametrize("solver", ["auto", "smo", "gvpm", "dense_qp"])
def test_every_solver_reaches_libsvms_objective(solver, size):
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    model = SVC(C=10, solver=solver, working_set_size=size).fit(X, y)
    assert model.report_.solver == solver
    assert kkt_gap(model, X, y) <= TOL
    assert objective(model, X, y) == pytest.approx(objective(sklearn.svm.SVC(C=10).fit(X, y), X, y), rel=1e-5)


@pytest.mark.parametrize("solver", ["auto", "smo", "gvpm", "dense_qp", "npa"])
def test_squared_hinge_has_linear_svcs_convention(solver):
    X, y = sample(SVC)
    options = {"C": 0.3, "class_weight": {1: 3}, "loss": "squared_hinge"}
    model = SVC(kernel="linear", solver=solver, tol=1e-5, **options).fit(X, y)
    assert kkt_gap(model, X, y) <= 1.001e-5
    primal = sklearn.svm.LinearSVC(dual=False, tol=1e-10, intercept_scaling=100, **options).fit(X, y)
    assert_allclose(model.decision_function(X), primal.decision_function(X), atol=1e-3)


def test_a_solver_that_does_not_fit_says_which_do():
    with pytest.raises(ValueError, match=r"'npa'.*squared_hinge.*smo"):
        SVC(solver="npa").fit(*sample(SVC))


@pytest.mark.parametrize("Estimator", ESTIMATORS)
@pytest.mark.usefixtures("either_way")
def test_precomputed_and_callable_kernels_match_the_built_in_one(Estimator):
    (X, y), queries = sample(Estimator, classes=3), sample(Estimator, rows=7, seed=1)[0]
    weight = np.arange(len(X)) % 3
    expected = outputs(Estimator(gamma=1, tol=1e-8).fit(X, y, weight), queries)
    stored = Estimator(kernel="precomputed", tol=1e-8).fit(kernel_values(X, X), y, weight)
    assert_allclose(outputs(stored, kernel_values(queries, X)), expected, atol=1e-5)
    assert_allclose(outputs(Estimator(kernel=kernel_values, tol=1e-8).fit(X, y, weight), queries), expected, atol=1e-5)


@pytest.mark.parametrize("container", [str, list])
@pytest.mark.usefixtures("either_way")
def test_a_callable_kernel_takes_rows_of_any_kind(container):
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    words = [container(word) for word in ("aa", "ab", "abc", "xy", "xyz", "zz")]
    model = SVC(kernel=shared_letters, C=10).fit(words, list("LLLRRR"))
    assert list(model.predict([container("cab"), container("yz")])) == ["L", "R"]


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_fingerprints_stay_compact(dtype):
    X, y = sample(SVC, features=40)
    bits = (X > 0.5).astype(dtype)
    bits[:2] = 0
    model = SVC(kernel="tanimoto").fit(bits, y)
    assert model.support_vectors_.dtype == dtype
    assert kkt_gap(model, bits, y) <= TOL


@pytest.mark.parametrize("form", ["csr_matrix", "csr_array", "csc_array", "coo_array", "lil_array", "dok_array"])
@pytest.mark.parametrize("Estimator", [SVC, NuSVR, OneClassSVM])
def test_sparse_and_dense_agree_and_either_predicts_on_either(Estimator, form):
    X, y = sample(Estimator, classes=3, features=12)
    X[np.abs(X) < 1.2] = 0
    thin = getattr(sparse, form)(X)
    from_dense, from_sparse = Estimator(tol=1e-8).fit(X, y), Estimator(tol=1e-8).fit(thin, y)
    assert sparse.issparse(from_sparse.support_vectors_)
    assert sparse.issparse(from_sparse.dual_coef_)
    for model, queries in ((from_dense, thin), (from_sparse, thin), (from_sparse, X)):
        assert_allclose(outputs(model, queries), outputs(from_dense, X), atol=1e-5)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_untidy_read_only_sparse_input_with_a_million_columns(kernel, index_type):
    random = np.random.default_rng(0)
    columns, values = random.integers(0, 12, 60 * 6), random.normal(size=60 * 6)  # unsorted and repeated
    starts = np.r_[0, 0, np.arange(1, 61) * 6]  # the first row is empty
    narrow, y = dense(sparse.csr_array((values, columns, starts))), np.arange(61) % 3
    X = sparse.csr_array((values, columns * 80_000, starts), shape=(61, 10**6))
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    model = SVC(kernel=kernel, gamma=0.1, tol=1e-8)
    expected = model.fit(narrow, y).decision_function(narrow)
    assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-5)


@pytest.mark.parametrize("break_ties", [False, True])
def test_voting_matches_scikit_learn_across_batches(break_ties, monkeypatch):
    X, y = load_digits(return_X_y=True)
    names = np.array(list("jihgfedcba"))[y[:400]]
    queries = np.random.default_rng(0).permuted(X[:300], axis=0)  # between the classes, where votes tie
    monkeypatch.setattr("fastsvm.estimators.voting._BATCH_VALUES", 45 * 70)
    ours, theirs = (
        module.SVC(tol=1e-7, break_ties=break_ties).fit(X[:400], names) for module in (fastsvm, sklearn.svm)
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=1e-4)
    for model in (ours, theirs):
        model.set_params(decision_function_shape="ovo")
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=1e-4)


@pytest.mark.parametrize("Estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "X",
    [np.array([[0.0, 1], [1, 3]]), np.linspace(0, 1, 20)[:, None], np.c_[np.ones(20), np.arange(20)], np.ones((20, 3))],
    ids=["two rows", "one feature", "a constant column", "identical rows"],
)
def test_degenerate_data_gives_a_valid_model(Estimator, X):
    y = np.arange(len(X)) % 2
    model = Estimator().fit(X, y)
    assert np.isfinite(outputs(model, X)).all()
    assert model.report_.converged
    if Estimator is not NuSVC or np.ptp(X, axis=0).any():  # identical rows leave no margin to scale to 1
        assert kkt_gap(model, X, y) <= TOL


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_no_support_vectors_when_all_targets_fit_in_the_tube(kernel, container):
    X = np.eye(4) if kernel == "precomputed" else container(np.eye(4))
    model = SVR(kernel=kernel, epsilon=1).fit(X, [5, 5.2, 5.4, 6])
    assert model.dual_coef_.shape == (1, 0)
    assert_allclose(model.predict(X), 5.5)


@pytest.mark.parametrize("model", [SVC(C=1e-4), NuSVC(nu=1), SVR(C=1e-4, epsilon=0), NuSVR(nu=1), OneClassSVM(nu=1)])
def test_extreme_parameters_that_leave_few_or_no_free_vectors(model):
    X, y = sample(model)
    assert kkt_gap(model.fit(X, y), X, y) <= TOL


def test_a_tiny_nu_gives_the_hard_margin():
    X, y = sample(NuSVC, rows=60)
    model = NuSVC(nu=1e-9, gamma=2, tol=1e-5).fit(X, y)
    assert_allclose(model.decision_function(X), SVC(C=np.inf, gamma=2).fit(X, y).decision_function(X), atol=0.01)


@pytest.mark.parametrize("nu", [1e-9, 1e-3, 0.05, 0.5])
def test_at_most_nu_of_the_training_rows_are_outliers(nu):
    X, _ = sample(OneClassSVM, rows=200)
    model = OneClassSVM(nu=nu).fit(X)
    assert np.mean(model.predict(X) == -1) <= nu
    assert (model.predict(X + 10) == -1).all()
    assert kkt_gap(model, X) <= 1.01e-3 * min(1, nu * len(X))
