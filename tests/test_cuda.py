"""engine="cuda" beyond the contract of all engines: each route, CuPy's arrays, memory, and machines without a GPU."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpus import require_gpu
from numpy.testing import assert_allclose, assert_array_equal
from oracle import kernel_values, kkt_gap, outputs, sample
from scipy import sparse
from sklearn.base import clone

import fastsvm
from fastsvm import SVC, SVR, KernelMatrix, NuSVC, NuSVR, OneClassSVM


@pytest.fixture(scope="module")
def cupy():
    return require_gpu()


@pytest.fixture
def pool(cupy):
    """CuPy's memory pool, whose limit is lifted after the test."""
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(0)


def test_without_cupy_the_error_says_so(python):
    said = python("""
        import sys
        sys.modules["cupy"] = None
        from fastsvm import SVC
        try:
            SVC(engine="cuda").fit([[0], [1]], [0, 1])
        except ImportError as error:
            print(error)
    """)
    assert "needs CuPy" in said


def test_without_a_gpu_the_error_says_so(python):
    pytest.importorskip("cupy")
    said = python(
        """
        from fastsvm import SVC
        try:
            SVC(engine="cuda").fit([[0], [1]], [0, 1])
        except RuntimeError as error:
            print(error)
        """,
        CUDA_VISIBLE_DEVICES="",
    )
    assert "found no GPU" in said


def test_the_cpu_engine_does_not_import_cupy(python):
    code = "import sys, fastsvm; fastsvm.SVC().fit([[0], [1]], [0, 1]).predict([[2]]); print('cupy' in sys.modules)"
    assert python(code) == "False"


@pytest.mark.parametrize(("kernel", "kind"), [(np.inner, "callable"), ("precomputed", "precomputed")])
def test_only_built_in_kernels(kernel, kind):
    with pytest.raises(ValueError, match=f"built-in kernels only, not a {kind}"):
        SVC(kernel=kernel, engine="cuda").fit(np.eye(2), [0, 1])


def rows_of(layout, count=700):
    random = np.random.default_rng(0)
    if layout in ("narrow", "wide"):
        width = 13 if layout == "narrow" else 1027
        return random.normal(size=(count, width)) / width**0.5
    width, stored = (60, 12) if layout == "made dense" else (900, 9)
    X = random.normal(size=(count, width)) * (random.random((count, width)) < stored / width) / stored**0.5
    X[::9] = 0
    return sparse.csr_array(X)


LAYOUTS = ["narrow", "wide", "made dense", "sparse"]


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("pieces", ["whole", "in pieces"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "sigmoid", "tanimoto", "linear"])
def test_each_kernel_on_each_route(kernel, layout, pieces, monkeypatch):
    if pieces == "in pieces":
        for name, value in {"_SCRATCH": 2**16, "_RUN": 200, "_PANEL": 2**17, "_PARTS": 2}.items():
            monkeypatch.setattr(f"fastsvm.kernels.cuda.tiles.{name}", value)
    X, random = rows_of(layout), np.random.default_rng(1)
    K = KernelMatrix(X, kernel, gamma=0.3, coef0=0.5, degree=5, engine="cuda")
    assert K.engine.rows.dense == (layout != "sparse")
    rows, columns, weights = random.integers(700, size=333), random.integers(700, size=555), random.normal(size=555)
    expected = kernel_values(X[rows], X[columns], kernel, gamma=0.3, coef0=0.5, degree=5)
    for dtype, epsilon in ((np.float32, 2.0**-24), (np.float64, 2.0**-53)):
        room = 16 * epsilon * K.engine.roundoff[rows]
        assert (np.abs(K.block(rows, columns, dtype) - expected) <= room[:, None]).all()
        product = K.apply(rows, columns, weights, dtype)
        assert (np.abs(product - expected @ weights) <= room * np.linalg.norm(weights)).all()
        assert_array_equal(product, K.apply(rows, columns, weights, dtype))


@pytest.mark.usefixtures("cupy")
def test_hashed_features_need_no_dense_row():
    narrow = rows_of("sparse")
    X = sparse.csr_array((narrow.data, narrow.indices * 30_000, narrow.indptr), shape=(700, 27_000_000))
    assert_allclose(
        KernelMatrix(X, gamma=1, engine="cuda").block(None, None), kernel_values(narrow, narrow), atol=1e-12
    )


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize(
    "model",
    [
        SVC(C=30),
        SVC(C=3, loss="squared_hinge"),
        SVC(C=1e4, kernel="linear"),
        SVC(solver="gvpm"),
        SVC(solver="dense_qp"),
        SVC(solver="npa", loss="squared_hinge"),
        SVC(tol=1e-9),
        NuSVC(nu=0.3),
        SVR(),
        NuSVR(),
        OneClassSVM(),
    ],
    ids=str,
)
def test_fits_of_many_steps_keep_the_promise(model):
    X, y = sample(model, rows=3500)
    model = clone(model).set_params(engine="cuda").fit(X, y)
    assert model.report_.converged
    assert kkt_gap(model, X, y) <= model.tol


@pytest.mark.usefixtures("cupy")
def test_fits_side_by_side_repeat_exactly():
    X, y = sample(SVC, rows=6000, classes=3)
    alone = SVC(C=10, engine="cuda", n_jobs=1).fit(X, y)
    with ThreadPoolExecutor(3) as threads:
        for model in threads.map(lambda _: SVC(C=10, engine="cuda").fit(X, y), range(3)):
            assert_array_equal(model.dual_coef_, alone.dual_coef_)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_cupy_arrays_are_fitted_and_predicted(cupy, layout, classes):
    from cupyx.scipy.sparse import csr_matrix

    X, y, weight = rows_of(layout), np.arange(700) % classes, 1.0 + np.arange(700) % 3
    there = csr_matrix(X) if sparse.issparse(X) else cupy.asarray(X)
    model = SVC(engine="cuda", probability=True).fit(there, cupy.asarray(y), cupy.asarray(weight))
    assert kkt_gap(model, X, y, weight) <= model.tol
    assert_allclose(outputs(model, there), outputs(model, X), atol=1e-10)
    assert_allclose(model.predict_proba(there), model.predict_proba(X), atol=1e-10)
    assert model.score(there, cupy.asarray(y)) == model.score(X, y)
    assert fastsvm.certify(model, there, cupy.asarray(y), cupy.asarray(weight)).gap <= model.tol


def test_searches_take_the_engine_and_cupy_arrays(cupy):
    X, y = sample(SVC, rows=2000)
    grid = {"C": [1, 10], "gamma": [0.1, 1]}
    here = fastsvm.GridSearchCV(SVC(), grid).fit(X, y)
    there = fastsvm.GridSearchCV(SVC(engine="cuda"), grid, scoring="accuracy").fit(cupy.asarray(X), cupy.asarray(y))
    assert_allclose(there.cv_results_["mean_test_score"], here.cv_results_["mean_test_score"], atol=2e-3)
    assert there.score(cupy.asarray(X), cupy.asarray(y)) == there.score(X, y)


def test_a_search_without_cupy_fails_at_once(monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("fastsvm.kernels.cuda", "fastsvm.runtime.gpu"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match="needs CuPy"):
        fastsvm.PatternSearchCV(SVC(engine="cuda")).fit(*sample(SVC))


def test_rows_without_values_and_widths_from_the_gpu(cupy):
    K = KernelMatrix(sparse.csr_array((5, 40)), gamma=cupy.asarray(np.ones(40)), engine="cuda")
    assert_array_equal(K.block(None, None), np.ones((5, 5)))


def test_a_model_needs_no_gpu_afterwards(cupy, python, tmp_path):
    X, y = sample(SVC)
    model = SVC(engine="cuda").fit(cupy.asarray(X), y)
    expected = model.predict(cupy.asarray(X))
    fastsvm.save(model, tmp_path / "model")
    (tmp_path / "pickle").write_bytes(pickle.dumps((model, X)))
    said = python(
        """
        import os, pathlib, pickle, sys
        sys.modules["cupy"] = None
        import fastsvm
        folder = pathlib.Path(os.environ["FOLDER"])
        model, X = pickle.loads((folder / "pickle").read_bytes())
        print(*model.predict(X), *fastsvm.load(folder / "model").predict(X))
        """,
        FOLDER=str(tmp_path),
    )
    assert said.split() == 2 * [str(label) for label in expected]


def test_work_is_cut_to_the_memory_that_is_free(pool):
    X = rows_of("wide", 6000)[:, :200]
    K, weights = KernelMatrix(X, gamma=1, engine="cuda"), np.cos(np.arange(6000))
    expected = K.apply(None, None, weights)
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 40 * 2**20)  # the whole product would take 290 MB
    assert_allclose(K.apply(None, None, weights), expected, atol=1e-11)
    assert_allclose(K.block(None, None) @ weights, expected, atol=1e-11)


def test_too_little_memory_is_named_and_loses_nothing(pool):
    X, y = sample(SVC)
    model = SVC(engine="cuda").fit(X, y)
    before = model.dual_coef_
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 2**20)
    with pytest.raises(MemoryError, match="GPU's memory is too small"):
        model.fit(rows_of("wide", 6000), np.arange(6000) % 2)
    assert model.dual_coef_ is before


def test_a_fit_gives_its_memory_back(pool):
    before = pool.used_bytes()
    SVC(engine="cuda").fit(*sample(SVC, rows=3000))
    assert pool.used_bytes() == before
