"""Fits and predictions with Dask, on one cluster that nothing goes wrong with."""

import logging
import pickle
import signal
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from clusters import is_empty, limit, local_client, tasks_on_workers, wait_until
from numpy.testing import assert_allclose, assert_array_equal
from oracle import dense, kernel_values, kkt_gap, sample
from scipy import sparse
from sklearn.exceptions import NotFittedError

import fastsvm
from fastsvm import SVC, SVR, KernelMatrix, NuSVC, OneClassSVM
from fastsvm.solvers.smo import SMO

da = pytest.importorskip("dask.array")


@pytest.fixture(scope="module", autouse=True)
def client():
    with local_client(threads=2) as client:
        yield client


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    limit(monkeypatch, FEW_ROWS=300)


def assert_same_model(model, expected):
    assert_array_equal(model.support_, expected.support_)
    assert_array_equal(dense(model.support_vectors_), dense(expected.support_vectors_))
    assert_array_equal(dense(model.dual_coef_), dense(expected.dual_coef_))
    assert_array_equal(model.intercept_, expected.intercept_)


def without_sizes(array):
    """The same rows in chunks of unknown size, of which the first is empty."""
    padded = da.concatenate([array[:5], array])
    return padded[da.arange(len(padded), chunks=padded.chunks[:1]) >= 5]


def as_sparse(X, container=sparse.csr_array):
    return X.map_blocks(container, meta=container((0, 0)))


CONTAINERS = {
    "numpy": lambda X: X,
    "csc": sparse.csc_matrix,
    "one chunk": da.from_array,
    "chunked columns": lambda X: da.from_array(X, chunks=(77, 4)),
    "unknown sizes": lambda X: without_sizes(da.from_array(X, chunks=(200, 6))),
    "sparse chunks": lambda X: as_sparse(da.from_array(X, chunks=(200, 6)), sparse.coo_matrix),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_model_is_the_cpus_to_the_last_bit(container):
    X, y = sample(SVC, rows=500, features=10)
    X[np.abs(X) < 1] = 0
    weight, given = np.arange(500) % 4, CONTAINERS[container](X)
    lazy = (without_sizes(da.from_array(v, chunks=200)) if container == "unknown sizes" else v for v in (y, weight))
    shape = given.shape
    model = SVC(engine="dask", working_set_size=200).fit(given, *lazy)
    assert_same_model(model, SVC(working_set_size=200).fit(X, y, weight))
    assert model.shape_fit_ == X.shape
    assert_array_equal(given.shape, shape)
    assert sparse.issparse(model.support_vectors_) == (container in ("csc", "sparse chunks"))


def test_many_classes_side_by_side_with_weights_and_probabilities(monkeypatch, four_threads):
    monkeypatch.setattr("fastsvm.estimators.training._TINY_WORK", 0)
    limit(monkeypatch, FEW_ROWS=150)
    X, y = sample(SVC, rows=300, classes=3)
    y = np.array(["a", "b", "c"])[y]
    options = {"probability": True, "class_weight": {"b": 2}, "random_state": 0}
    model = SVC(engine="dask", **options).fit(da.from_array(X, chunks=70), da.from_array(y, chunks=100))
    expected = SVC(**options).fit(X, y)
    assert_same_model(model, expected)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_a_fit_in_float64_with_shared_rows_and_a_model_without_vectors():
    X, y = sample(SVR, rows=400)
    model = SVR(engine="dask", tol=1e-9).fit(da.from_array(X), y)
    assert kkt_gap(model, X, y) <= 1e-9
    assert SVR(engine="dask", epsilon=100).fit(da.from_array(X), y).support_vectors_.shape == (0, 5)


def test_a_shard_of_equal_values_is_computed_like_the_others():
    X = 1.0 * (np.random.default_rng(0).random((400, 30)) < 0.2)
    X[-1] *= 0.7
    columns, weights = np.arange(20), np.cos(np.arange(20))
    with closing(KernelMatrix(X, gamma=0.37, engine="dask")) as K:
        expected = KernelMatrix(X, gamma=0.37).apply(None, columns, weights, np.float32)
        assert_array_equal(K.apply(None, columns, weights, np.float32), expected)


def test_rounds_are_spent_only_where_they_must_be():
    X, few = da.random.default_rng(0).normal(size=(4000, 50), chunks=500), np.arange(0, 4000, 20)
    with closing(KernelMatrix(X, engine="dask")) as K:
        traffic = K.engine.shards.traffic

        def rounds(call, *arguments):
            before = traffic.rounds
            call(*arguments)
            return traffic.rounds - before

        assert rounds(K.block, few, few) == 1
        assert rounds(K.block, few[::2], few) == 0
        assert rounds(K.apply, few, few, np.ones(200)) == 0
        assert rounds(K.apply, None, few, np.ones(200)) == 1
        assert rounds(K.apply, None, None, np.ones(4000)) == 1
        assert rounds(K.engine.diagonal, np.arange(4000)) == 1
        assert traffic.sent + traffic.received < X.nbytes / 3


@pytest.mark.parametrize("density", [1, 0.2])
def test_the_clients_rows_stay_within_their_limit(monkeypatch, density):
    limit(monkeypatch, STORE_BYTES=24_000)
    X = sparse.random_array((1000, 20), density=density, random_state=0).toarray()
    with closing(KernelMatrix(da.from_array(X), gamma=0.1, engine="dask")) as K:
        for rows in np.random.default_rng(0).integers(1000, size=(10, int(20 / density))):
            assert_allclose(K.block(rows, rows), kernel_values(X[rows], X[rows], gamma=0.1), atol=1e-12)
        assert K.engine._store._kept.exact.nbytes <= 24_000


def test_wide_rows_are_not_cached_as_whole_columns(caplog):
    X, y = sample(SVC, rows=600, features=200)
    with caplog.at_level(logging.INFO, "fastsvm.dask"):
        model = SVC(engine="dask", working_set_size=250).fit(X, y)
    assert kkt_gap(model, X, y) <= model.tol
    assert caplog.records[-1].args[0].received < 600 * 600


def test_a_large_fit_takes_fewer_and_larger_steps():
    class Small(SMO):
        traits = replace(SMO.traits, working_set_size=32, max_working_set_size=64)

    X, y = sample(SVC, rows=3000)
    remote, local = (SVC(engine=engine, solver=Small()).fit(X, y) for engine in ("dask", "cpu"))
    assert remote.report_.converged
    assert remote.report_.steps < local.report_.steps / 2


def test_the_model_is_an_ordinary_one(client, tmp_path, python):
    X, y = sample(SVC)
    model = SVC(engine="dask").fit(da.from_array(X), y)
    wait_until(lambda: is_empty(client))
    fastsvm.save(model, tmp_path / "model")
    assert pickle.loads(pickle.dumps(model)).engine == "dask"
    code = f"""
        import sys, numpy, fastsvm
        model = fastsvm.load({str(tmp_path / "model")!r})
        model.predict(numpy.eye(5)), fastsvm.SVC().fit(numpy.eye(2), [0, 1])
        print(model.engine, "dask" in sys.modules)
        for hidden in (True, False):
            sys.modules.update(distributed=None) if hidden else sys.modules.pop("distributed")
            try:
                model.fit(numpy.eye(2), [0, 1])
            except (ImportError, RuntimeError) as error:
                print(error)
    """
    loaded, without_extra, without_client = python(code).splitlines()
    assert loaded == "dask False"
    assert "pip install 'fastsvm[dask]'" in without_extra
    assert "client = Client()" in without_client


def test_a_search_may_use_the_cluster():
    X, y = sample(SVC)
    found, expected = (fastsvm.GridSearchCV(SVC(engine=e), {"C": [0.1, 10]}, cv=2).fit(X, y) for e in ("dask", "cpu"))
    assert_array_equal(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert_array_equal(found.predict(da.from_array(X, chunks=50)).compute(), expected.predict(X))


def test_a_dask_array_on_the_cpu_engine_is_computed():
    X, y = sample(SVC)
    assert_same_model(SVC().fit(as_sparse(da.from_array(X, chunks=(50, 5))), da.from_array(y)), SVC().fit(X, y))


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({"kernel": "precomputed"}, lambda X: X @ X.T, "built-in kernels only, not a precomputed"),
        ({"kernel": np.inner}, lambda X: X, "built-in kernels only, not a callable"),
        ({}, lambda X: da.where(X > 2.5, np.nan, X), "X contains NaN"),
        ({"gamma": [1, 2]}, lambda X: X, "5 features"),
        ({}, lambda X: X[:-1], "inconsistent numbers of samples"),
        ({}, lambda X: X[:, 0], "two dimensions"),
        ({}, lambda X: X * 1j, "real numbers"),
        ({"gamma": 1}, lambda X: X.map_blocks(lambda block: block[1:], dtype=float), "sizes that the Dask array decl"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing_behind(client, options, change, cause):
    X, y = sample(SVC)
    with pytest.raises(ValueError, match=cause):
        SVC(engine="dask", **options).fit(change(da.from_array(X, chunks=50)), y)
    wait_until(lambda: is_empty(client))


def test_a_missing_file_is_not_taken_for_a_lost_worker(tmp_path):
    path = str(tmp_path / "gone.npy")
    with pytest.raises(FileNotFoundError):
        KernelMatrix(da.ones((9, 2)).map_blocks(lambda _: np.load(path), dtype=float), engine="dask")


def test_a_closed_matrix_says_so():
    with closing(KernelMatrix(da.ones((400, 2)), engine="dask")) as K:
        pass
    with pytest.raises(RuntimeError, match="has been closed"):
        K.columns([0])


def test_ctrl_c_stops_running_tasks_and_frees_the_shards(client):
    X, y = sample(OneClassSVM, rows=1_500_000, features=2)  # the first product alone would take minutes

    def multiplying():
        tasks = (task for tasks in tasks_on_workers(client).values() for task in tasks.items())
        return any("product" in key and state == "executing" for key, state in tasks)

    def interrupt():
        wait_until(multiplying)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    model, presser = OneClassSVM(engine="dask", nu=0.3), threading.Thread(target=interrupt)
    presser.start()
    with pytest.raises(KeyboardInterrupt) as held:  # its traceback keeps the fit's objects alive
        model.fit(X, y)
    presser.join()
    wait_until(lambda: is_empty(client))
    assert held.tb is not None
    assert not hasattr(model, "support_")


@pytest.mark.parametrize(
    ("model", "classes", "container"),
    [
        (SVC(probability=True), 3, "unknown sizes"),
        (NuSVC(decision_function_shape="ovo"), 4, "sparse chunks"),
        (SVC(kernel=np.inner), 2, "chunked columns"),
        (SVC(kernel="precomputed"), 2, "one chunk"),
        (SVR(), 2, "chunked columns"),
        (OneClassSVM(), 2, "one chunk"),
    ],
)
def test_predictions_are_lazy_for_any_model(model, classes, container):
    X, y = sample(model, rows=250, features=8, classes=classes)
    X = X @ X.T if model.kernel == "precomputed" else X
    model.fit(X, y.astype(str) if classes == 3 else y)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba", "score_samples"):
        if hasattr(model, name):
            lazy, expected = getattr(model, name)(CONTAINERS[container](X)), getattr(model, name)(X)
            assert isinstance(lazy, da.Array)
            assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
            (assert_allclose if lazy.dtype.kind == "f" else assert_array_equal)(lazy.compute(), expected)


def test_a_lazy_prediction_computes_nothing_and_outlives_a_refit():
    X, y = sample(SVC)
    model, lazy = SVC(), da.from_array(X, chunks=50)
    with pytest.raises(NotFittedError):
        model.predict(lazy)
    model.fit(X, y).predict(lazy.map_blocks(lambda block: 1 / 0, dtype=float))
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.predict(lazy[:, :4])
    assert model.score(lazy, da.from_array(y)) == model.score(X, y)
    predicted, expected = model.predict(lazy), model.predict(X)
    model.fit(X, 1 - y)
    assert_array_equal(predicted.compute(scheduler="threads"), expected)
