"""Prediction against its slow twin."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import kernel_values
from scipy import sparse

from fastsvm import SVC
from fastsvm.kernels import Expansion, Kernel
from fastsvm.kernels.geometry import Geometry
from fastsvm.runtime import claim_threads, thread_count

KERNELS = ["rbf", "linear", "poly", "sigmoid", "laplacian", "tanimoto"]


def rows(kind, count, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 12))
    kept = random.random(X.shape) < 0.2
    return {"dense": X + 1, "sparse": X * kept, "bits": kept, "twos": 2.0 * kept}[kind]


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("kind", ["dense", "sparse", "bits"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_vectors_of_one_kind_serve_queries_of_any_other(kernel, kind, outputs):
    vectors, weights, intercepts = rows(kind, 70, 0), rows("sparse", 70, 1)[:, :outputs], np.arange(outputs)
    for container in (np.asarray, sparse.csr_array):
        expansion = Expansion(Kernel(kernel, 0.1, 3, 0.5), container(vectors), container(weights), intercepts)
        for other in ("dense", "sparse", "bits", "twos"):
            X = rows(other, 90, 2)
            expected = kernel_values(X, vectors, kernel, 0.1, 3, 0.5) @ weights + intercepts
            for queries in (X, sparse.csc_array(X)):
                assert_allclose(expansion.values(queries), expected, rtol=1e-11, atol=1e-11)
                assert_allclose(expansion.signs(queries), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_vectors_no_queries_and_many_chunks(kernel, monkeypatch):
    X, definition = rows("dense", 100, 0), Kernel(kernel, 0.1)
    assert_array_equal(Expansion(definition, X[:0], np.zeros((0, 1)), [2.0]).signs(X), np.full((100, 1), 2.0))
    expansion = Expansion(definition, X, X[:, :2], [0, 1])
    assert expansion.values(X[:0]).shape == (0, 2)
    whole = expansion.values(X)
    monkeypatch.setattr("fastsvm.kernels.data._CHUNK", 100)
    assert_allclose(expansion.values(X), whole, rtol=1e-13)


@pytest.mark.parametrize("cost", [1e-30, 1, 1e8])
@pytest.mark.parametrize("kernel", KERNELS)
def test_signs_are_float64s_at_near_ties(kernel, cost):
    random = np.random.default_rng(0)
    vectors, weights = rows("dense", 500, 0), cost * random.normal(size=(500, 1))
    X = rows("dense", 1, 1) + np.logspace(-11, -2, 400)[:, None] * random.normal(size=(400, 12))
    middle = np.median(kernel_values(X, vectors, kernel, 0.1) @ weights)
    expansion = Expansion(Kernel(kernel, 0.1), vectors, weights, [-middle])
    positive = expansion.values(X) > 0
    assert 150 < positive.sum() < 250
    assert_array_equal(expansion.signs(X) > 0, positive)


@pytest.mark.parametrize("scale", [1e-30, 30, 1e8, 1e25, 1e40])
@pytest.mark.parametrize("kernel", KERNELS)
def test_signs_are_float64s_for_queries_beyond_float32(kernel, scale):
    vectors, X = rows("dense", 50, 0), scale * rows("dense", 100, 1)
    expansion = Expansion(Kernel(kernel, 0.1), vectors, np.cos(np.arange(50))[:, None], [0.0])
    assert_array_equal(np.sign(expansion.signs(X)), np.sign(expansion.values(X)))


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e140, "overflow")])
def test_bad_queries(value, cause):
    X = rows("dense", 100, 0)
    expansion = Expansion(Kernel("poly"), X, X[:, :1], [0.0])
    X[5, 5] = value
    for method in (expansion.values, expansion.signs):
        with pytest.raises(ValueError, match=cause):
            method(X)


@pytest.mark.parametrize("tolerance", [1e-12, 1e-5, 1e-3])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
def test_values_keep_to_a_tolerance_despite_heavy_weights_and_wild_rows(kernel, tolerance):
    weights, X = np.random.default_rng(0).normal(size=(300, 1)), rows("dense", 200, 2)
    weights[:5] *= 1e5
    X[:3] *= 10
    expansion = Expansion(Kernel(kernel, 0.02, 2, 0.5), rows("dense", 300, 0), weights, [1.0])
    exact = expansion.values(X)
    expansion.tolerance = tolerance
    assert_allclose(expansion.values(X), exact, rtol=1e-11, atol=tolerance + 1e-10)
    assert tolerance < 1e-3 or np.abs(expansion.values(X) - exact)[3:].max() > 1e-8  # float32 did take part


def test_a_prediction_shares_the_cores_with_other_threads(monkeypatch):
    used, scale = [], Geometry.scale
    expansion = Expansion(Kernel("rbf", 0.1, 3, 0.5), rows("dense", 70, 0), np.ones((70, 1)), [0.0])
    monkeypatch.setattr(Geometry, "scale", lambda self, X, threads: used.append(threads) or scale(self, X, threads))
    with claim_threads(None), ThreadPoolExecutor(1) as pool:
        pool.submit(expansion.values, rows("dense", 200, 1)).result()
    assert used == [max(1, thread_count(None) // 2)]


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("offset", [3e3, 3e4, 1e6, 3e8])
def test_classes_follow_the_decision_values_where_float32_has_no_digits_left(kernel, offset):
    X = np.random.default_rng(0).normal(size=(300, 4))
    wide = sparse.hstack([sparse.csr_array(X + np.eye(4)[3] * offset), sparse.csr_array((300, 10**6))], format="csr")
    model = SVC(kernel=kernel, gamma=0.2).fit(wide, X[:, 0] > 0)
    assert_array_equal(model.predict(wide), model.decision_function(wide) > 0)
