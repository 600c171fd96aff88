"""LIBSVM's model text, against LIBSVM itself."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import outputs, sample
from threadpoolctl import threadpool_limits

import fastsvm
from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, load_libsvm, save_libsvm

ESTIMATORS = [SVC, NuSVC, OneClassSVM, SVR, NuSVR]
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]
LABELS = {"signs": [-1, 1], "ascending": [0, 1], "descending": [7, 2], "shuffled": [5, -3, 9, 0]}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """LIBSVM starts a parallel region for every row, which crawls on a busy machine."""
    with threadpool_limits(1, "openmp"):
        yield


def problem(Estimator, kernel="rbf", labels=LABELS["shuffled"]):
    """Training rows with the labels' first appearances in the given order, and test rows. Some features are 0."""
    X, y = sample(Estimator, rows=400, classes=len(labels))
    X = np.where(np.abs(X) < 0.3, 0, X.round(3))
    train, test, y = X[:100], X[100:], y[:100]
    if Estimator in (SVC, NuSVC):
        y[: len(labels)] = range(len(labels))
        y = np.take(labels, y)
    return (train @ train.T, y, test @ train.T) if kernel == "precomputed" else (train, y, test)


def nodes(X, kernel):
    if kernel == "precomputed":
        return [dict(enumerate([serial, *row])) for serial, row in enumerate(X.tolist(), 1)]
    return [{index: value for index, value in enumerate(row, 1) if value} for row in X.tolist()]


def libsvm_train(path, Estimator, X, y, kernel="rbf", options=""):
    svmutil = pytest.importorskip("libsvm.svmutil")
    options = f"-q -s {ESTIMATORS.index(Estimator)} -t {KERNELS.index(kernel)} -g 0.2 -r 0.5 -d 2 {options}"
    svmutil.svm_save_model(str(path), svmutil.svm_train(y.tolist(), nodes(X, kernel), options))


def libsvm_predict(path, X, kernel="rbf", probability=False):
    """Predictions, values or probabilities, and labels. svmutil.svm_predict overruns its buffer for nu_svc."""
    svm, svmutil = pytest.importorskip("libsvm.svm"), pytest.importorskip("libsvm.svmutil")
    model = svmutil.svm_load_model(str(path))
    classes = model.get_nr_class()
    values = np.empty((len(X), classes if probability else classes * (classes - 1) // 2))
    predict = svm.libsvm.svm_predict_probability if probability else svm.libsvm.svm_predict_values
    rows = [svm.gen_svm_nodearray(row, isKernel=kernel == "precomputed")[0] for row in nodes(X, kernel)]
    labels = [predict(model, row, np.ctypeslib.as_ctypes(out)) for row, out in zip(rows, values, strict=True)]
    return np.array(labels), values, model.get_labels()


def assert_same_predictions(model, path, X, kernel="rbf"):
    labels, values, order = libsvm_predict(path, X, kernel)
    assert_allclose(model.predict(X), labels, atol=1e-9)
    if not isinstance(model, (SVC, NuSVC)):
        assert_allclose(outputs(model, X), values.ravel(), atol=1e-9)
    elif len(order) == 2:
        assert_allclose(outputs(model, X), values.ravel() * (1 if order[0] > order[1] else -1), atol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("Estimator", ESTIMATORS)
def test_libsvm_reads_our_models(Estimator, kernel, tmp_path):
    X, y, test = problem(Estimator, kernel)
    model = Estimator(kernel=kernel, gamma=0.2, coef0=0.5, degree=2).fit(X, y)
    save_libsvm(model, tmp_path / "model")
    assert_same_predictions(model, tmp_path / "model", test, kernel)
    restored = load_libsvm(tmp_path / "model", n_features=X.shape[1])
    assert type(restored) is Estimator
    assert_array_equal(restored.dual_coef_, model.dual_coef_)
    assert_allclose(outputs(restored, test), outputs(model, test), atol=1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("Estimator", ESTIMATORS)
def test_we_read_libsvms_models(Estimator, kernel, tmp_path):
    X, y, test = problem(Estimator, kernel)
    libsvm_train(tmp_path / "model", Estimator, X, y, kernel)
    assert_same_predictions(load_libsvm(tmp_path / "model", n_features=X.shape[1]), tmp_path / "model", test, kernel)


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("writer", ["libsvm", "fastsvm"])
def test_label_order_signs_and_probabilities(writer, labels, tmp_path):
    X, y, test = problem(SVC, labels=labels)
    path = tmp_path / "model"
    if writer == "libsvm":
        libsvm_train(path, SVC, X, y, options="-b 1")
        model = load_libsvm(path)
    else:
        save_libsvm(model := SVC(probability=True, random_state=0).fit(X, y), path)
    assert model.classes_.tolist() == sorted(labels)
    assert_same_predictions(model, path, test)
    _, chances, order = libsvm_predict(path, test, probability=True)
    # LIBSVM stops coupling the pairs early.
    assert_allclose(model.predict_proba(test), chances[:, np.argsort(order)], atol=1e-9 if len(labels) == 2 else 5e-3)


def test_tied_votes_go_by_the_files_order_until_a_new_fit(tmp_path):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(90, 2)).round(3), np.tile([5, -3, 9, 0, 4, 1], 15)
    test = random.normal(size=(300, 2))
    libsvm_train(tmp_path / "model", SVC, X, y)
    model = load_libsvm(tmp_path / "model")
    assert_same_predictions(model, tmp_path / "model", test)
    by_file = model.predict(test)
    fastsvm.save(model, tmp_path / "ours")
    assert_array_equal(fastsvm.load(tmp_path / "ours").predict(test), by_file)
    assert_array_equal(model.fit(X, y).predict(test), SVC(gamma=0.2).fit(X, y).predict(test))
    assert (model.predict(test) != by_file).any()


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_values_of_exactly_zero_go_as_in_libsvm(labels, tmp_path):
    X = 100 * np.eye(len(labels) + 1)
    libsvm_train(tmp_path / "model", SVC, X[1:], np.array(labels))
    assert_same_predictions(load_libsvm(tmp_path / "model"), tmp_path / "model", X)


@pytest.mark.parametrize("Estimator", ESTIMATORS)
def test_libsvms_file_comes_back_number_for_number(Estimator, tmp_path):
    X, y, _ = problem(Estimator)
    libsvm_train(tmp_path / "theirs", Estimator, X, y, "poly", "-b 1")
    save_libsvm(load_libsvm(tmp_path / "theirs"), tmp_path / "ours")
    theirs, ours = ((tmp_path / name).read_text().replace(":", " ").split() for name in ("theirs", "ours"))
    assert any(word.startswith("prob") for word in theirs)
    assert all(a == b or float(a) == float(b) for a, b in zip(theirs, ours, strict=True))


def test_a_class_without_weight_stays_out(tmp_path):
    X, y, test = problem(SVC)
    model = SVC(probability=True, random_state=0, class_weight={0: 0}).fit(X, y)
    save_libsvm(model, tmp_path / "model")
    assert_same_predictions(model, tmp_path / "model", test)
    assert_allclose(libsvm_predict(tmp_path / "model", test, probability=True)[1], model.predict_proba(test), atol=0.01)


@pytest.mark.parametrize("model", [SVR(epsilon=100), SVC(loss="squared_hinge"), SVC(gamma=[0.3] * 5)], ids=repr)
def test_unusual_models_that_the_format_does_hold(model, tmp_path):
    X, y, test = problem(type(model))
    X[0] = 0
    save_libsvm(model.fit(X, y), tmp_path / "model")
    assert_same_predictions(model, tmp_path / "model", test)
    assert_same_predictions(load_libsvm(tmp_path / "model", n_features=5), tmp_path / "model", test)


@pytest.mark.parametrize(
    ("model", "labels", "reason"),
    [
        (SVC(kernel="laplacian"), [0, 1], "laplacian kernel"),
        (SVC(kernel="tanimoto"), [0, 1], "tanimoto kernel"),
        (SVC(kernel=lambda A, B: A @ B.T), [0, 1], "callable kernel. Use pickle"),
        (SVC(gamma=[1, 2, 3, 4, 5]), [0, 1], "gamma for each feature"),
        (SVC(), ["no", "yes"], "integers, such as yes"),
        (SVC(), [False, True], "integers, such as True"),
        (SVC(), [0, 2**31], "32-bit"),
        (SVC(break_ties=True), [0, 1, 2], "break_ties"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(model, labels, reason, tmp_path):
    X, y, _ = problem(SVC, labels=labels)
    with pytest.raises(ValueError, match=reason):
        save_libsvm(model.fit(X, y), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_columns_and_indices(tmp_path):
    X, y, test = problem(SVR)
    model, path = SVR().fit(X, y), tmp_path / "model"
    save_libsvm(model, path, zero_based=True)
    assert_allclose(load_libsvm(path, zero_based=True).predict(test), model.predict(test))
    with pytest.raises(ValueError, match="zero_based=True"):
        load_libsvm(path)
    with pytest.raises(ValueError, match="need 5"):
        load_libsvm(path, n_features=4, zero_based=True)


def test_windows_line_ends_and_compression(tmp_path):
    X, y, test = problem(SVC)
    save_libsvm(model := SVC().fit(X, y), tmp_path / "model")
    (tmp_path / "model.gz").write_bytes(gzip.compress((tmp_path / "model").read_bytes().replace(b"\n", b"\r\n")))
    assert_array_equal(load_libsvm(tmp_path / "model.gz").predict(test), model.predict(test))


def test_every_truncation_is_noticed(tmp_path):
    path = tmp_path / "model"
    save_libsvm(SVC().fit([[0.5, 1], [1, 0.25], [2, 2]], [0, 1, 2]), path)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"truncated|empty|not a (usable )?LIBSVM model"):
            load_libsvm(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("svm_type c_svc", "solver_type L2R_LR", "starts with 'svm_type'"),
        ("rbf", "chi2", "kernel_type is chi2"),
        ("gamma 1\n", "", "lacks gamma"),
        ("gamma 1\n", "gamma nan\n", "gamma is NaN"),
        ("nr_class 3", "nr_class 1", "single class"),
        ("label 0 1 2", "label 0 1", "label has 2 values"),
        ("label 0 1 2", "label 0 1 1", "labels repeat"),
        ("nr_sv 1 1 1", "nr_sv 1 2 1", "do not add up"),
        ("SV\n", "SV\nx", "line 10"),
        ("2:0.25", "2:x", "line 11"),
    ],
)
def test_a_damaged_model_names_its_fault(old, new, cause, tmp_path):
    path = tmp_path / "model"
    save_libsvm(SVC(gamma=1).fit([[0.5, 1], [1, 0.25], [2, 2]], [0, 1, 2]), path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=cause):
        load_libsvm(path)
