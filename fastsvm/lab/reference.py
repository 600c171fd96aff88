"""Kernel products in plain float64 NumPy, from an estimator's parameters. They owe nothing to the compiled engines."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms

from fastsvm.qp.arrays import Indices, Matrix, Vector

_TILE = 384  # a square of this side stays in the processor's cache
_LONG = 1e6  # a squared norm beyond which products drown the distances to nearby rows
_DENSE_FROM, _DENSE_UP_TO = 0.02, 1e8  # the share of non-zeros, and the size, for which BLAS beats sparse products


def dense(matrix: Any) -> Matrix:
    """An array or a sparse matrix as a float64 array."""
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, dtype=np.float64)


class ReferenceKernel:
    """The kernel matrix that `model`'s parameters define on X, whose rows count `repeats` times in gamma="scale"."""

    def __init__(self, model: Any, X: Any, repeats: Vector, threads: int) -> None:
        self._threads = 1 if callable(model.kernel) else threads  # the user's function may not be safe in threads
        self._tile: Callable[[Any, Any], Matrix]
        self._left: Any
        self._right: Any
        if callable(model.kernel):
            self._left = self._right = _samples(X)
            self._tile = lambda a, b: dense(model.kernel(a, b))
        elif model.kernel == "precomputed":
            matrix = np.asarray(X)
            self._left = self._right = np.arange(len(matrix))
            self._tile = lambda a, b: matrix[np.ix_(a, b)]
        else:
            self._define(model, _numbers(X), repeats)
        self._linear = model.kernel == "linear"

    def apply(self, rows: Indices, columns: Indices, weights: Vector) -> Vector:
        """K[rows][:, columns] @ weights."""
        columns, weights = columns[weights != 0], weights[weights != 0]
        if self._linear:
            return self._left[rows] @ (self._right[columns].T @ weights)
        panels = [(self._right[columns[s : s + _TILE]], weights[s : s + _TILE]) for s in range(0, len(columns), _TILE)]

        def strip(start: int) -> Vector:
            left = self._left[rows[start : start + _TILE]]
            return sum((self._tile(left, right) @ part for right, part in panels), np.zeros(left.shape[0]))

        with ThreadPoolExecutor(self._threads) as pool:
            return np.concatenate(list(pool.map(strip, range(0, len(rows), _TILE))))

    def _define(self, model: Any, X: Any, repeats: Vector) -> None:
        name = model.kernel
        if name == "rbf" or name == "laplacian":
            gamma = _gamma(model.gamma, X, repeats)
            X = X if sp.issparse(X) else X - X.mean(axis=0)  # distances stay, and lose fewer digits
            X = X @ sp.diags_array(np.sqrt(gamma) if name == "rbf" else gamma)
        elif name == "poly" or name == "sigmoid":
            X = X @ sp.diags_array(np.sqrt(_gamma(model.gamma, X, repeats)))
        self._left = self._right = X = X.tocsr() if sp.issparse(X) else np.ascontiguousarray(X)
        if name == "rbf":  # −‖x − z‖² = (x, −‖x‖², 1)·(2z, 1, −‖z‖²)
            join: Any = (lambda parts: sp.hstack(parts, format="csr")) if sp.issparse(X) else np.hstack
            norms, ones = row_norms(X, squared=True)[:, None], np.ones((X.shape[0], 1))
            self._left, self._right = join([X, -norms, ones]), join([2 * X, ones, -norms])
        tiles: dict[str, Callable[[Any, Any], Matrix]] = {
            "rbf": _gaussian,
            "laplacian": lambda a, b: np.exp(-manhattan_distances(a, b)),
            "linear": _products,
            "poly": lambda a, b: (_products(a, b) + model.coef0) ** model.degree,
            "sigmoid": lambda a, b: np.tanh(_products(a, b) + model.coef0),
            "tanimoto": _tanimoto,
        }
        self._tile = tiles[name]


def _products(a: Any, b: Any) -> Matrix:
    return dense(a @ b.T)


def _gaussian(a: Any, b: Any) -> Matrix:
    exponents, norms = _products(a, b), -dense(a[:, [-2]]).ravel()
    for row in (norms > _LONG).nonzero()[0]:
        near = (exponents[row] > -100 - 1e-9 * norms[row]).nonzero()[0]
        differences = a[np.full(len(near), row)][:, :-2] - b[near][:, :-2] / 2
        exponents[row, near] = -row_norms(differences, squared=True)
    return np.exp(exponents, out=exponents)


def _tanimoto(a: Any, b: Any) -> Matrix:
    shared = _products(a, b)
    union = row_norms(a, squared=True)[:, None] + row_norms(b, squared=True) - shared
    return np.divide(shared, union, out=np.ones_like(shared), where=union > 0)


def _numbers(X: Any) -> Any:
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    if not sp.issparse(X):
        return X
    X = sp.csr_array(X, copy=True)
    X.sum_duplicates()
    size = X.shape[0] * X.shape[1]
    return X.toarray() if _DENSE_FROM * size <= X.nnz and size <= _DENSE_UP_TO else X


def _samples(X: Any) -> Any:
    """Whatever a user's kernel takes, in a form that an array of indices can cut."""
    if sp.issparse(X):
        return X.tocsr()
    try:
        return np.asarray(X)
    except ValueError:  # sequences of different lengths
        return np.fromiter(X, dtype=object)


def _gamma(gamma: Any, X: Any, repeats: Vector) -> Vector:
    features = X.shape[1]
    if isinstance(gamma, str) and gamma == "auto":
        gamma = 1 / features
    elif isinstance(gamma, str):
        share = repeats / (repeats.sum() * features)
        X = X if sp.issparse(X) else X - X[repeats.argmax(), 0]  # so that constant data has a variance of exactly 0
        variance = share @ row_norms(X, squared=True) - (share @ X.sum(axis=1)) ** 2
        gamma = 1 / (features * variance) if variance > 0 else 1.0
    return np.full(features, gamma, dtype=np.float64)
