"""KernelMatrix and the column cache against slow twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import dense, kernel_values, resolved_gamma
from scipy import sparse

from fastsvm import KernelMatrix
from fastsvm.kernels import with_column_cache
from fastsvm.kernels.errors import sum_error

KERNELS = ["rbf", "linear", "poly", "sigmoid", "laplacian", "tanimoto"]
ACCURACY = {np.float32: 2e-5, np.float64: 1e-12}


def data(kind, rows=150, features=20):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, features))
    if kind == "dense":
        return X
    kept = random.random(X.shape) < (0.6 if kind == "many bits" else 0.1)
    kept[::7] = False  # empty rows
    return X * kept if kind == "sparse" else 1.0 * kept


def check(X, kernel, dtype=np.float64, twin=None, **options):
    options = {"gamma": 0.05, "coef0": 0.5} | options
    K, expected = (
        KernelMatrix(X, kernel, **options),
        kernel_values(*2 * [X if twin is None else twin], kernel, **options),
    )
    weights, room = np.cos(np.arange(len(expected))), ACCURACY[dtype] * max(1, np.abs(expected).max())
    block = K.block(None, None, dtype)
    assert block.dtype == dtype
    assert_allclose(block, expected, rtol=0, atol=room)
    assert_allclose(K.apply(None, None, weights, dtype), expected @ weights, rtol=0, atol=10 * room)


@pytest.mark.parametrize("dtype", ACCURACY)
@pytest.mark.parametrize("kind", ["dense", "sparse", "few bits", "many bits"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_route_and_precision(kernel, kind, dtype):
    X = data(kind)
    gamma = np.linspace(0, 0.1, X.shape[1])  # the first feature is switched off
    for container in (np.asarray, sparse.csr_array):
        check(container(X), kernel, dtype)
        check(container(X), kernel, dtype, gamma=gamma)


@pytest.mark.parametrize("kernel", KERNELS)
def test_rows_that_share_more_bits_than_a_byte_can_count(kernel):
    check(data("many bits", 70, 1500), kernel, np.float32, gamma=1e-3)


@pytest.mark.parametrize("degree", [0, 1, 2, 4, 7])
def test_degrees(degree):
    check(data("dense"), "poly", degree=degree, coef0=-1)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int64, np.float16, np.float32, ">f8", object])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "tanimoto"])
def test_every_type_and_layout_is_read_and_left_alone(kernel, dtype):
    X = np.abs(data("dense", 40) * 3).round().astype(dtype)
    for view in (X, np.asfortranarray(X), np.repeat(X, 2, axis=1)[::-1, ::2], np.broadcast_to(X[0], X.shape)):
        view.flags.writeable, before = False, view.copy()
        check(view, kernel)
        assert_array_equal(view, before)


@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_sparse_format(form, family):
    for dtype in (bool, np.int64, np.float32):
        check(getattr(sparse, f"{form}_{family}")((3 * data("sparse", 30)).astype(dtype)), "rbf")


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("kernel", KERNELS)
def test_unsorted_repeated_indices_and_stored_zeros_in_a_million_columns(kernel, index_type):
    random = np.random.default_rng(0)
    columns, values = random.integers(0, 12, 400), random.integers(0, 3, 400) / 2
    starts = np.r_[0, np.sort(random.integers(0, 400, 79)), 400]
    X = sparse.csr_array((values, 90_909 * columns, starts), shape=(80, 10**6))
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    check(X, kernel, twin=sparse.csr_array((values.copy(), columns, starts), shape=(80, 12)))
    assert X.nnz == 400


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("value", [np.True_, np.uint8(200), np.int64(200)])
def test_repeated_entries_add_up_as_in_toarray(value, form):
    X = sparse.csr_array((np.full(2, value), [1, 1], [0, 2, 2]), shape=(2, 3)).asformat(form)
    assert KernelMatrix(X, "linear").block([0], [0]) == float(X.toarray()[0, 1]) ** 2
    assert X.nnz == 2


@pytest.mark.parametrize("dtype", ACCURACY)
@pytest.mark.parametrize("kind", ["dense", "sparse", "few bits"])
def test_sizes_at_the_edges_of_panels_with_repeats_in_any_order(kind, dtype):
    X, random = data(kind), np.random.default_rng(1)
    K, expected = KernelMatrix(X, gamma=0.05), kernel_values(X, X, gamma=0.05)
    sizes = [0, 1, 5, 6, 7, 8, 9, 16, 17, 31, 32, 33, 48, 49, 63, 64, 65, 129]
    for count in sizes:
        for other in sizes:
            rows, columns, w = random.integers(0, 150, count), random.integers(0, 150, other), random.normal(size=other)
            part = expected[np.ix_(rows, columns)]
            assert np.abs(K.block(rows, columns, dtype) - part).max(initial=0) < ACCURACY[dtype]
            assert np.abs(K.apply(rows, columns, w, dtype) - part @ w).max(initial=0) < 10 * ACCURACY[dtype]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("trouble", ["far off", "wild row", "far clusters", "huge column"])
def test_distances_keep_their_digits(trouble, kernel, container):
    X = data("sparse" if trouble == "huge column" else "dense")
    if trouble == "far off":
        X += 1e9
    elif trouble == "wild row":
        X[0] *= 1e12
    else:
        X[::3, 0] += 1e6
    expected = kernel_values(X, X, kernel, 0.05)
    assert_allclose(KernelMatrix(container(X), kernel, gamma=0.05).block(None, None), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("trouble", ["time stamps", "wild row", "one huge value"])
def test_distances_keep_their_digits_in_rows_too_wide_to_be_made_dense(trouble, kernel):
    X = data("few bits" if trouble == "one huge value" else "sparse")
    if trouble == "time stamps":
        X[::2, 3] += 2.0**40 + np.arange(75) % 4
    else:
        X[: 1 if trouble == "wild row" else None] *= 1e9 * np.pi
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 10**6))], format="csr")
    expected, weights = kernel_values(X, X, kernel, 0.05), np.cos(np.arange(len(X)))
    K, room = KernelMatrix(wide, kernel, gamma=0.05), 1e-4 if trouble == "time stamps" else 1e-9  # scaling rounds them
    assert_allclose(K.block(None, None), expected, rtol=0, atol=room)
    assert_allclose(K.apply(None, None, weights), expected @ weights, rtol=0, atol=10 * room)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_named_gammas(gamma, container):
    X, weight = data("sparse") + 5 * (data("few bits") > 0), np.arange(150) % 3
    found = KernelMatrix(container(X), gamma=gamma, sample_weight=weight).definition.gamma
    assert found == pytest.approx(resolved_gamma(gamma, X, weight), rel=1e-10)
    assert KernelMatrix(container(np.full((5, 2), 0.1))).definition.gamma == 1


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("source", ["built in", "precomputed", "float32", "callable"])
def test_columns_and_subsets_of_every_engine(source):
    X, picks = data("dense"), np.array([9, 3, 3, 140])
    expected = kernel_values(X, X, gamma=0.05)
    K = {
        "built in": lambda: KernelMatrix(X, gamma=0.05),
        "precomputed": lambda: KernelMatrix(np.asfortranarray(expected), "precomputed"),
        "float32": lambda: KernelMatrix(expected.astype(np.float32), "precomputed"),
        "callable": lambda: KernelMatrix(X, lambda A, B: kernel_values(A, B, gamma=0.05)),
    }[source]()
    assert K.shape == (150, 150)
    assert K.columns(picks).flags.f_contiguous
    assert_allclose(K.columns(picks, np.float32), expected[:, picks], atol=1e-6)
    part, wanted = K.subset(picks).subset([3, 0, 1]), expected[np.ix_([140, 9, 3], [140, 9, 3])]
    assert_allclose(part.block(None, None), wanted, atol=1e-6)
    assert_allclose(part.apply(None, None, [1, 0, -2]), wanted @ [1, 0, -2], atol=1e-6)


@pytest.mark.usefixtures("blockwise")
@pytest.mark.parametrize("capacity", [1, 10, 150])
def test_the_cache_gives_the_same_values_and_computes_each_kept_column_once(capacity):
    X, random, computed = data("dense"), np.random.default_rng(0), []
    expected = kernel_values(X, X, gamma=0.05)

    def function(A, B):
        computed.append(len(A) * len(B))
        return kernel_values(A, B, gamma=0.05)

    cache = with_column_cache(KernelMatrix(X, function).engine, (capacity + 0.5) * 4 * 150 / 2**20)
    computed.clear()
    for _ in range(10):
        rows, columns, w = random.integers(0, 150, 70), random.integers(0, 40, 9), random.normal(size=9)
        assert_allclose(cache.apply(rows, columns, w, np.float32, 2), expected[np.ix_(rows, columns)] @ w, atol=1e-6)
    assert cache.filled <= capacity
    assert cache.filled == capacity or sum(computed) == 150 * cache.filled
    for dtype, room in ACCURACY.items():
        cache.block(rows, columns, out := np.empty((70, 9), dtype), 2)
        assert_allclose(out, expected[np.ix_(rows, columns)], rtol=0, atol=room)
    assert_allclose(cache.apply(rows, columns, w, np.float64, 2), out @ w, rtol=0, atol=1e-13)


def test_cheap_kernels_and_a_size_of_zero_get_no_cache():
    cheap, costly = KernelMatrix(data("dense")).engine, KernelMatrix(data("dense", features=500)).engine
    assert with_column_cache(cheap, None) is cheap
    assert with_column_cache(costly, 0) is costly
    assert with_column_cache(costly, None) is not costly


@pytest.mark.parametrize("kind", ["plain", "wide", "sparse", "bits", "repeated", "clusters", "unscaled"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_float32_error_bound_holds_with_room_to_spare(kernel, kind):
    random = np.random.default_rng(2)
    X = {
        "plain": lambda: data("dense", 3000, 3),
        "wide": lambda: data("dense", 500, 600) + 1,
        "sparse": lambda: data("sparse", 3000, 60),
        "bits": lambda: data("few bits", 3000, 60),
        "repeated": lambda: data("dense", 200, 6)[np.r_[:200, np.full(5000, 7)]],
        "clusters": lambda: data("dense", 3000, 4) + 30 * (np.arange(3000) % 3)[:, None],
        "unscaled": lambda: data("dense", 3000, 5) * [1, 10, 0.01, 100, 1],
    }[kind]()
    rows, count = np.arange(200), len(X)
    for gamma in (1e-3 / X.shape[1], 1 / X.shape[1]):
        K = KernelMatrix(X, kernel, gamma=gamma, coef0=1)
        for w in (np.full(count, 0.7), random.normal(size=count), 0.7 * np.sign(X[:, 0])):
            error = np.abs(K.apply(rows, None, w, np.float32) - K.apply(rows, None, w))
            bound = K.engine.roundoff[rows] * sum_error(np.float32, np.abs(w).sum(), w @ w)
            assert (error <= bound / 2).all(), (error / bound).max()


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        (np.ones(3), {}, "two dimensions"),
        (np.ones((3, 0)), {}, "at least one column"),
        (np.ones((0, 3)), {}, "no rows"),
        (3, {"kernel": np.inner}, "sequence of samples"),
        (np.ones((3, 2), complex), {}, "real numbers"),
        ([["a", "b"]], {}, "real numbers"),
        (np.eye(3), {"kernel": "gauss"}, "unknown kernel.*rbf"),
        (np.eye(3), {"gamma": -1}, "gamma"),
        (np.eye(3), {"gamma": np.nan}, "gamma"),
        (np.eye(3), {"gamma": "wide"}, "gamma"),
        (np.eye(3), {"gamma": [1, 2]}, "3 features"),
        (np.eye(3), {"degree": 2.5}, "degree"),
        (np.eye(3), {"coef0": np.inf}, "coef0"),
        (np.eye(3), {"sample_weight": [1, -1, 1]}, "sample_weight"),
        (np.eye(3), {"n_jobs": 0}, "n_jobs"),
        (np.ones((3, 2)), {"kernel": "precomputed"}, "square"),
        (1e200 * np.eye(3), {}, "overflow"),
        (1e200 * np.eye(3), {"kernel": "linear"}, "overflow"),
        (1e10 * np.eye(3), {"kernel": "poly", "gamma": 1, "degree": 20}, "overflow"),
    ],
)
def test_bad_definitions(X, options, cause):
    with pytest.raises(ValueError, match=cause):
        KernelMatrix(X, **options)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_value_that_is_not_finite_is_found_even_in_a_feature_that_is_off(kernel, value, cause):
    for X in (data("dense"), data("sparse"), sparse.lil_array(data("few bits"))):
        X[100, 0] = value
        for gamma in ("scale", 0.0, np.arange(20.0)):
            with pytest.raises(ValueError, match=cause):
                KernelMatrix(X, kernel, gamma=gamma)


def test_bad_requests():
    K = KernelMatrix(np.eye(3))
    for indices in ([3], [-1], [0.5], [[0]], [True, False, True]):
        with pytest.raises(ValueError, match="rows must"):
            K.block(indices, None)
    with pytest.raises(ValueError, match="indices must"):
        K.columns([3])
    with pytest.raises(ValueError, match="weights contains NaN"):
        K.apply(None, [0], [np.nan])
    with pytest.raises(ValueError, match="weights has shape"):
        K.apply(None, None, [1, 2])
    with pytest.raises(ValueError, match="float32 or float64"):
        K.columns([0], int)
    with pytest.raises(ValueError, match="returned shape"):
        KernelMatrix(np.eye(3), lambda A, B: dense(A)[:, :1]).block(None, None)


@pytest.mark.parametrize(("kernel", "scale"), [("poly", 1e10), ("rbf", 1e40), ("tanimoto", 1e25)])
def test_values_beyond_float32_are_refused_in_float32_alone(kernel, scale):
    K = KernelMatrix(scale * data("dense", 5), kernel, gamma=1)
    for request in (lambda dtype: K.block(None, None, dtype), lambda dtype: K.apply(None, None, np.ones(5), dtype)):
        assert np.isfinite(request(np.float64)).all()
        with pytest.raises(ValueError, match=r"overflow.*float32"):
            request(np.float32)


def test_a_corrupt_sparse_matrix_is_refused():
    X = sparse.csr_array(np.eye(3))
    X.indices[1] = 3
    with pytest.raises(ValueError, match="corrupt"):
        KernelMatrix(X)
