"""Model files and pickles."""

import copy
import json
import os
import pickle
import pickletools
import stat
import sys
import threading
from dataclasses import asdict, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracle import outputs, sample
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import StratifiedKFold

import fastsvm
from fastsvm import SVC, SVR, AutoSVC, NuSVC, NuSVR, OneClassSVM, get_solver, load, save
from fastsvm.estimators.state import FORMAT
from fastsvm.io.atomic import replacing
from fastsvm.kernels.definition import NAMES

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
SAMPLES = Path(__file__).parent / "models"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@pytest.fixture(params=["file", "pickle"])
def reopened(request, tmp_path):
    def through_file(model):
        save(model, tmp_path / "model")
        return load(tmp_path / "model")

    return through_file if request.param == "file" else lambda model: pickle.loads(pickle.dumps(model))


def assert_same(a, b):
    """Equal in type and value, all the way down."""
    assert type(a) is type(b)
    if is_dataclass(a):
        assert_same(asdict(a), asdict(b))
    elif hasattr(a, "get_params"):
        assert_same(*({key: value for key, value in vars(side).items() if key != "_prepared"} for side in (a, b)))
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        for key in a:
            assert_same(a[key], b[key])
    elif isinstance(a, (list, tuple)) or getattr(a, "dtype", None) == np.dtype(object):
        for left, right in zip(*(side.tolist() if hasattr(side, "dtype") else side for side in (a, b)), strict=True):
            assert_same(left, right)
    elif sparse.issparse(a):
        assert_same(a.toarray(), b.toarray())
    elif isinstance(a, np.random.RandomState):
        assert_same(a.get_state(legacy=False), b.get_state(legacy=False))
    else:
        assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("kernel", NAMES)
@pytest.mark.parametrize("Estimator", ESTIMATORS)
def test_every_estimator_and_kernel_comes_back_whole(Estimator, kernel, reopened):
    X, y = sample(Estimator, rows=45, classes=3)
    X = X @ X.T if kernel == "precomputed" else X
    model = Estimator(kernel=kernel).fit(X, y)
    restored = reopened(model)
    assert_same(restored, model)
    assert_array_equal(outputs(restored, X), outputs(model, X))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["nein", "sí"]),
        np.array(["nein", "sí"], dtype=object),
        np.array([False, True]),
        np.array([-1.0, 2.0], dtype=np.float32),
        np.array([3, 2**63 + 1], dtype=np.uint64),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type_as_classes_and_as_keys(labels, reopened):
    X, y = sample(SVC, rows=40)
    frame = pd.DataFrame(X, columns=["a", "b/c", "größe", "", "e"])
    model = SVC(class_weight={labels[0]: 2, labels[1]: np.float32(0.5)}, probability=True).fit(frame, labels[y])
    restored = reopened(model)
    assert_same(restored, model)
    assert_same(restored.predict(frame), model.predict(frame))
    assert_array_equal(restored.predict_proba(frame), model.predict_proba(frame))


@pytest.mark.parametrize(
    ("model", "container"),
    [
        (SVC(gamma=np.array([0.1, 0, 1, 2, 0.5]), class_weight={0: 0}), sparse.csr_matrix),
        (SVC(gamma=(1, 2, 3, 4, 5), probability=True, random_state=np.random.RandomState(3)), sparse.csr_array),
        (
            SVC(C=np.inf, loss="squared_hinge", random_state=np.random.RandomState(np.random.PCG64(1))),
            np.asfortranarray,
        ),
        (SVC(kernel="tanimoto"), lambda X: X > 0),
        (SVR(epsilon=100), sparse.csr_array),
        (SVR(solver=get_solver("gvpm", max_on_rule=5)), np.float32),
        (NuSVR(solver=get_solver("auto", usual=get_solver("smo", sweeps=7))), np.asarray),
    ],
)
def test_unusual_parameters_and_containers(model, container, reopened):
    X, y = sample(model, rows=45, classes=3)
    restored = reopened(model.fit(container(X), y))
    assert_same(restored, model)
    assert_array_equal(outputs(restored, X), outputs(model, X))


def test_the_users_code_stays_out_of_a_file_but_the_model_is_saved(tmp_path):
    X, y = sample(SVC)
    model = SVC(solver=lambda sub, tol: get_solver("smo")(sub, tol), callback=lambda progress: False).fit(X, y)
    with pytest.warns(UserWarning, match="model is whole") as caught:
        save(model, tmp_path / "model")
    restored = load(tmp_path / "model")
    assert (len(caught), restored.solver, restored.callback) == (2, "auto", None)
    assert_array_equal(outputs(restored, X), outputs(model, X))
    assert pickle.loads(pickle.dumps(model)).callback(None) is False


def watch(progress):
    return False


@pytest.mark.parametrize("lost", ["when pickled", "when loaded"])
def test_a_pickle_outlives_its_callback(lost, monkeypatch):
    X, y = sample(SVR)
    lock = threading.Lock()
    model = SVR(callback=watch if lost == "when loaded" else lambda progress: lock.locked()).fit(X, y)
    pickled = pickle.dumps(model)
    monkeypatch.delattr(sys.modules[__name__], "watch")
    with pytest.warns(UserWarning, match="callback=None"):
        assert_array_equal(pickle.loads(pickled).predict(X), model.predict(X))


class Tagged(SVR):
    def __init__(self, tag="", C=1.0):
        super().__init__(C=C, gamma=0.5)
        self.tag = tag


def test_a_pickle_keeps_subclasses_callable_kernels_and_other_attributes():
    X, y = sample(SVR)
    for model in (Tagged("mine").fit(X, y), SVR(kernel=np.inner).fit(X, y), Tagged("unfitted")):
        model.note = "trained on Monday"
        assert_same(pickle.loads(pickle.dumps(model)), model)
        assert_same(copy.deepcopy(model), model)


@pytest.mark.parametrize(
    "model", [SVC(solver=get_solver("smo"), probability=True), AutoSVC(cv=2, n_jobs=1)], ids=["SVC", "AutoSVC"]
)
def test_a_pickle_names_only_the_public_class(model):
    X, y = sample(SVC)
    model.fit(sparse.csr_array(X), y).predict(X)
    names = {argument for code, argument, _ in pickletools.genops(pickle.dumps(model, 3)) if code.name == "GLOBAL"}
    assert {name for name in names if not name.startswith("numpy")} == {f"fastsvm {type(model).__name__}"}


def frame_with_categories(rows=90):
    X, y = sample(SVC, rows=rows, features=3)
    frame = pd.DataFrame({"town": [f"t{row % 80}" for row in range(rows)], "age": 40 + 9 * X[:, 0], "pay": X[:, 2]})
    frame["kind"] = np.where(X[:, 1] > 0, "a", None)
    frame.loc[::7, "pay"] = np.nan
    return frame, np.array(["no", "yes"])[y]


@pytest.mark.parametrize("form", ["frame", "only categories", "dense", "sparse"])
def test_an_autosvc_comes_back_whole(form, tmp_path):
    X, y = frame_with_categories()
    numbers = X[["age", "pay"]]
    X = {"frame": X, "only categories": X[["kind"]], "dense": numbers, "sparse": sparse.csr_array(numbers.fillna(0))}[
        form
    ]
    model = AutoSVC(cv=StratifiedKFold(2), n_jobs=1).fit(X, y)
    with pytest.warns(UserWarning, match="cv=None"):
        save(model, tmp_path / "model")
    restored = load(tmp_path / "model")
    assert_array_equal(restored.decision_function(X), model.decision_function(X))
    pickled = pickle.loads(pickle.dumps(model))
    assert_array_equal(pickled.decision_function(X), model.decision_function(X))
    assert pickled.cv.n_splits == 2
    for side in (restored, pickled, model):
        side.set_params(cv=None).best_estimator_ = side.best_estimator_["svc"]
    assert_same(restored, model)
    assert_same(pickled, model)


@pytest.mark.parametrize(
    "path", sorted([*SAMPLES.glob("*/*.fastsvm"), *SAMPLES.glob("*/*.pickle")]), ids=lambda path: path.name
)
def test_models_from_earlier_releases_still_open(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    model = load(path) if path.suffix == ".fastsvm" else pickle.loads(path.read_bytes())
    X = pd.DataFrame(expected["X"]) if isinstance(expected["X"], dict) else np.array(expected["X"])
    assert type(model).__name__ == path.stem
    for method, values in expected["methods"].items():
        assert_allclose(getattr(model, method)(X), values, rtol=1e-9, atol=1e-12)
    for name, value in expected["attributes"].items():
        assert np.asarray(getattr(model, name)).tolist() == value


def test_the_engine_is_kept_and_a_file_without_one_gets_the_default(reopened):
    X, y = sample(SVC)
    model = SVC().fit(X, y).set_params(engine="dask")
    restored = reopened(model)
    assert restored.engine == "dask"
    assert_array_equal(outputs(restored, X), outputs(model, X))
    assert load(SAMPLES / "format1" / "SVR.fastsvm").fit(X, y).engine == "cpu"


def test_every_format_has_its_samples():
    assert {path.parent.name for path in SAMPLES.glob("*/SVC.fastsvm")} == {f"format{n + 1}" for n in range(FORMAT)}


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda X, y: SVC(kernel=np.inner).fit(X, y), ValueError, "callable kernel"),
        (lambda X, y: SVC(), NotFittedError, "not fitted"),
        (lambda X, y: sklearn.svm.SVC().fit(X, y), TypeError, "not sklearn"),
        (lambda X, y: fastsvm.GridSearchCV(SVC(), {"C": [1]}), TypeError, "save its best_estimator_"),
        (lambda X, y: SVC().fit(X, y).set_params(class_weight=object()), TypeError, "class_weight holds"),
        (lambda X, y: "model.fastsvm", TypeError, "model comes first"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(make, error, cause, tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(error, match=cause):
        save(make(*sample(SVC)), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_truncated_and_damaged_files_are_noticed(tmp_path):
    path, model = tmp_path / "model", SVC().fit(*sample(SVC))
    save(model, path)
    whole = path.read_bytes()
    at = whole.index(model.support_vectors_.tobytes())
    for content in [whole[:size] for size in range(2, len(whole), 97)] + [whole[:at] + b"\1\2" + whole[at + 2 :]]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: None, "empty"),
        (lambda file: file.write(b"1 1:0.5\n"), "not a fastsvm model"),
        (lambda file: file.write(b"svm_type c_svc\n"), "load_libsvm"),
        (lambda file: pickle.dump(SVC(), file), "pickle"),
        (lambda file: np.savez(file, X=np.eye(2)), "without fastsvm's header"),
        (lambda file: np.savez(file, header=np.eye(2)), "without fastsvm's header"),
        (lambda file: np.savez(file, header='{"fastsvm": "SVC", "format": 99, "release": "7.0"}'), "7.0.*Upgrade"),
        (lambda file: np.savez(file, header='{"fastsvm": "SVC", "format": 1, "release": "0.1"}'), "damaged"),
    ],
)
def test_foreign_and_newer_files_are_named(write, cause, tmp_path):
    with open(tmp_path / "model", "wb") as file:
        write(file)
    with pytest.raises(ValueError, match=cause):
        load(tmp_path / "model")


def test_a_newer_pickle_is_refused_and_an_older_one_gets_new_parameters():
    state = SVC().fit(*sample(SVC)).__getstate__()
    with pytest.raises(ValueError, match="Upgrade"):
        SVC().__setstate__(state | {"format": FORMAT + 1})
    del state["parameters"]["max_time"]
    state["fitted"]["report"]["from_a_later_release"] = 1
    (model := object.__new__(SVC)).__setstate__(state)
    assert model.get_params() == SVC().get_params()


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")], ids=repr)
def test_a_failed_write_leaves_only_the_old_file(failure, tmp_path):
    (tmp_path / "out").write_text("old")

    def write():
        with replacing(tmp_path / "out") as file:
            file.write(b"half")
            raise failure

    with pytest.raises(type(failure)):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@posix
def test_links_and_permissions_survive(tmp_path):
    model, real, link = SVC().fit(*sample(SVC)), tmp_path / "real", tmp_path / "link"
    (tmp_path / "usual").touch()
    link.symlink_to(real)
    save(model, link)
    assert real.stat().st_mode == (tmp_path / "usual").stat().st_mode
    real.chmod(0o640)
    save(model.set_params(C=7), link)
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode), load(real).C) == (True, 0o640, 7)


@posix
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(pipe) as file:
            file.write(b"through")
        assert (reader.read(), pipe.is_fifo()) == (b"through", True)


def test_a_bad_path_is_named(tmp_path):
    model = SVC().fit(*sample(SVC))
    with pytest.raises(FileNotFoundError, match=r"nowhere.{1,2}model'"):
        save(model, tmp_path / "nowhere" / "model")
    with pytest.raises(IsADirectoryError):
        save(model, tmp_path)
