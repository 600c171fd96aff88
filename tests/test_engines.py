"""The contract of `fastsvm.qp.Engine`, on every engine."""

from contextlib import closing

import numpy as np
import pytest
from clusters import limit, local_client
from gpus import require_gpu
from numpy.testing import assert_allclose, assert_array_equal
from oracle import kernel_values, kkt_gap, resolved_gamma, sample
from scipy import sparse

from fastsvm import SVC, SVR, KernelMatrix, NuSVC, NuSVR, OneClassSVM
from fastsvm.kernels.matrix import ENGINES

ACCURACY = {np.float32: 2e-5, np.float64: 1e-12}
ROWS = 150


@pytest.fixture(scope="module", params=ENGINES)
def running(request):
    if request.param == "dask":
        with local_client():
            yield request.param
    else:
        if request.param == "cuda":
            require_gpu()
        yield request.param


@pytest.fixture
def engine(running, monkeypatch):
    if running == "dask":
        limit(monkeypatch, FEW_ROWS=40)
    return running


def data(kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, 20))
    kept = random.random(X.shape) < 0.15
    kept[::7] = kept[:20] = False  # empty rows, and a whole run of them
    return {"dense": X, "sparse": sparse.csr_array(X * kept), "bits": kept}[kind]


def test_a_huge_column_in_rows_too_wide_to_be_made_dense_is_computed_precisely_or_refused(engine):
    X = data("sparse").toarray()
    X[:, 3] += 1e8
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((ROWS, 10**6))], format="csr")
    expected, weights = kernel_values(X, X, gamma=0.05), np.cos(np.arange(ROWS))
    with closing(KernelMatrix(wide, gamma=0.05, engine=engine)) as K:
        if engine == "cuda":
            with pytest.raises(ValueError, match="Scale X, or use the CPU"):
                K.block(None, None)
        else:
            assert_allclose(K.block(None, None), expected, rtol=0, atol=1e-7)
            assert_allclose(K.apply(None, None, weights), expected @ weights, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        *((kernel, kind) for kernel in ("rbf", "linear", "laplacian") for kind in ("dense", "sparse")),
        *[("rbf", "bits"), ("linear", "bits"), ("tanimoto", "bits"), ("poly", "dense"), ("sigmoid", "sparse")],
    ],
)
def test_blocks_products_and_the_diagonal(engine, kernel, kind):
    X, random = data(kind), np.random.default_rng(1)
    expected = kernel_values(X, X, kernel, gamma=0.05, coef0=0.5)
    with closing(KernelMatrix(X, kernel, gamma=0.05, coef0=0.5, engine=engine)) as K:
        assert K.shape == expected.shape
        assert K.engine.definite == (kernel != "sigmoid")
        assert K.engine.cost >= 0
        assert K.engine.roundoff.shape == (ROWS,)
        for shape, dtype in [((9, 30), np.float32), ((200, 9), np.float32), ((9, 200), np.float64)]:
            rows, columns = (random.integers(ROWS, size=size) for size in shape)  # in any order, with repeats
            weights, part = random.normal(size=shape[1]), expected[np.ix_(rows, columns)]
            room = ACCURACY[dtype] * max(1, np.abs(expected).max())
            block = K.block(rows, columns, dtype)
            assert block.dtype == dtype
            assert_allclose(block, part, rtol=0, atol=room)
            assert_allclose(K.apply(rows, columns, weights, dtype), part @ weights, rtol=0, atol=10 * room)
        assert_allclose(K.engine.diagonal(rows), expected[rows, rows], rtol=0, atol=room)


def test_nothing_one_row_and_subsets(engine):
    X, rows = data("dense"), np.arange(ROWS)[::-2]
    with closing(KernelMatrix(X, gamma=0.05, engine=engine)) as K:
        assert K.block([], None).shape == (0, ROWS)
        assert K.block(None, []).shape == (ROWS, 0)
        assert K.apply([], [1], [1.0]).shape == (0,)
        assert_array_equal(K.apply(None, [], []), np.zeros(ROWS))
        assert_allclose(K.subset(rows).columns([3]), kernel_values(X[rows], X[rows[[3]]], gamma=0.05), atol=1e-12)
        assert K.subset(rows).engine.local == K.engine.local
    with closing(KernelMatrix(X[:1], engine=engine)) as K:
        assert_allclose(K.block(None, None), [[1]])


@pytest.mark.parametrize("kind", ["dense", "sparse", "bits"])
def test_a_row_does_not_depend_on_its_company(engine, kind):
    columns, weights = np.arange(30), np.cos(np.arange(30))
    with closing(KernelMatrix(data(kind), engine=engine)) as K:
        whole = K.apply(None, columns, weights, np.float32)
        assert_array_equal(K.apply([140, 3, 77], columns, weights, np.float32), whole[[140, 3, 77]])


def test_distances_keep_their_digits_when_one_row_is_wild(engine):
    X = data("dense")
    X[ROWS // 2 + 1 :] += 1e6
    with closing(KernelMatrix(X, gamma=0.05, engine=engine)) as K:
        assert_allclose(K.block(None, None), kernel_values(X, X, gamma=0.05), atol=1e-8)


def test_gamma_by_name_and_by_feature(engine):
    X, weight, widths = data("dense"), np.arange(ROWS) % 3, np.linspace(0, 0.1, 20)
    with closing(KernelMatrix(X, sample_weight=weight, engine=engine)) as K:
        assert K.definition.gamma == pytest.approx(resolved_gamma("scale", X, weight), rel=1e-10)
    with closing(KernelMatrix(X, gamma=widths, engine=engine)) as K:
        assert_allclose(K.block(None, None), kernel_values(X, X, gamma=widths), atol=1e-12)


@pytest.mark.parametrize(
    ("value", "gamma", "cause"), [(np.nan, 1, "NaN"), (np.inf, "scale", "inf"), (1e200, 1, "overf")]
)
def test_bad_values_are_named(engine, value, gamma, cause):
    X = data("dense")
    X[-2, 3] = value
    with pytest.raises(ValueError, match=cause):
        KernelMatrix(X, gamma=gamma, engine=engine)


@pytest.mark.parametrize("Estimator", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_every_estimator_keeps_the_promise(engine, Estimator):
    X, y = sample(Estimator, rows=200)
    X.setflags(write=False)
    model = Estimator(engine=engine).fit(X, y)
    assert model.report_.converged
    assert kkt_gap(model, X, y) <= model.tol


def test_an_unknown_engine_lists_the_known_ones():
    with pytest.raises(ValueError, match="unknown engine 'gpu'; use one of cpu, cuda, dask"):
        SVC(engine="gpu").fit(*sample(SVC))
