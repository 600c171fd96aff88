"""Prediction: sums of kernel values between new rows and a model's support vectors."""

import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from fastsvm.kernels.data import OVERFLOW, as_rows, require_finite, row_chunks
from fastsvm.kernels.definition import Kernel
from fastsvm.kernels.engines import call_kernel, tiles
from fastsvm.kernels.errors import sum_error
from fastsvm.kernels.geometry import prepare
from fastsvm.kernels.matrix import indexable
from fastsvm.kernels.points import Points
from fastsvm.qp.arrays import Matrix, Vector
from fastsvm.runtime import claim_threads, thread_count

_FEW_ROWS = 64  # with fewer, a float32 pass saves nothing, and the cores are not held long enough to be worth sharing
_USUAL = 0.95  # the share of rows whose roundoff sets how much is left to float32


class Expansion:
    """x ↦ K(x, vectors) @ weights + intercepts, with the vectors prepared once.

    `weights` is dense or sparse, with a row per vector and a column per output; each kernel value is computed
    once for all outputs. For a precomputed kernel, `vectors` holds the indices of the support vectors.

    Attributes
    ----------
    tolerance
        The error that `values` may have, at first 0. With a single output, float32 does as much as that allows.
    """

    def __init__(self, definition: Kernel, vectors: Any, weights: Any, intercepts: ArrayLike) -> None:
        self._kernel, self.tolerance = definition.name, 0.0
        self._intercepts = np.asarray(intercepts, dtype=np.float64)
        self._count = weights.shape[0]
        self._weights = weights
        self._gpu: Any = None
        if callable(self._kernel) or self._kernel == "precomputed":
            self._vectors = indexable(vectors)
        elif self._kernel == "linear":
            self._weights = as_rows(vectors).T @ weights.astype(np.float64)
        else:
            self._geometry, self._points = prepare(definition, as_rows(vectors), thread_count(None))
            self._columns = np.arange(self._count)
            self._weights = _for_tiles(weights)
            sizes = abs(self._weights)
            self._error = sum_error(np.float32, sizes.sum(axis=0), (sizes * sizes).sum(axis=0))

    def on_gpu(self) -> "Expansion":
        """A twin whose kernel values are computed on the current GPU, where there are any to compute."""
        from fastsvm.kernels.cuda.engine import CudaVectors

        twin: Any = copy.copy(self)
        if hasattr(self, "_points") and self._count:
            twin._gpu = CudaVectors(self._geometry, self._points)
        return twin

    def values(self, X: Any, n_jobs: int | None = None) -> Matrix:
        """The outputs for each row of X, computed in float64 unless `tolerance` allows less."""
        return self._evaluate(X, n_jobs, signs_only=False)

    def signs(self, X: Any, n_jobs: int | None = None) -> Matrix:
        """Outputs with the signs of `values`: computed in float32, and again where they are too close to call."""
        return self._evaluate(X, n_jobs, signs_only=True)

    def _evaluate(self, X: Any, n_jobs: int | None, signs_only: bool) -> Matrix:
        X = indexable(X) if callable(self._kernel) else as_rows(X)
        threads, count = thread_count(n_jobs), X.shape[0]
        out = np.empty((count, len(self._intercepts)))
        chunks = list(row_chunks(count, max(self._values_per_row(X), out.shape[1])))
        for chunk in chunks:
            part = X if len(chunks) == 1 else X[chunk]
            if callable(self._kernel) or self._kernel in ("precomputed", "linear"):
                out[chunk] = self._product(part)
            elif count < _FEW_ROWS:
                out[chunk] = self._tiled(part, threads, screen=False)
            else:
                with claim_threads(n_jobs) as share:
                    out[chunk] = self._tiled(part, share, signs_only)
        if not np.isfinite(out).all():
            require_finite(X)
            raise ValueError(OVERFLOW)
        return out

    def _values_per_row(self, X: Any) -> float:
        """The size of the temporary arrays, for each row of X."""
        if callable(self._kernel):
            return self._count
        if self._gpu is not None and self._gpu.rows.dense:
            return X.shape[1]
        if sp.issparse(X) and (self._kernel in ("linear", "precomputed") or self._geometry.keeps_zeros):
            return X.nnz / max(1, X.shape[0])
        return X.shape[1]

    @np.errstate(over="ignore", invalid="ignore")
    def _product(self, X: Any) -> Matrix:
        if callable(self._kernel):
            X = call_kernel(self._kernel, X, self._vectors) if self._count else np.zeros((X.shape[0], 0))
        elif self._kernel == "precomputed":
            require_finite(X)
            X = X[:, self._vectors]
        elif sp.issparse(X) or sp.issparse(self._weights):  # a sparse product can skip the NaN that a dense one shows
            require_finite(X)
        sums = X @ self._weights
        return (sums.toarray() if sp.issparse(sums) else sums) + self._intercepts

    def _tiled(self, X: Any, threads: int, screen: bool) -> Matrix:
        points = self._geometry.scale(X, threads)
        if self._gpu is not None:
            return self._gpu.outputs(points, self._weights).reshape(X.shape[0], -1) + self._intercepts

        def outputs(rows: Any, dtype: Any) -> Matrix:
            sums = tiles.apply(self._geometry, points, rows, self._points, self._columns, self._weights, dtype, threads)
            return sums.reshape(len(rows), len(self._intercepts)) + self._intercepts

        rows = np.arange(X.shape[0])
        if self.tolerance and self._weights.ndim == 1 and len(rows) >= _FEW_ROWS and not screen:
            return (self._within_tolerance(points, threads) + self._intercepts)[:, None]
        if not screen:
            return outputs(rows, np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            out = outputs(rows, np.float32)
            margin = np.abs(out) / (self._error + 1e-30)
            clear = margin.min(axis=1) > self._geometry.roundoff(points, self._points)
            doubtful = np.flatnonzero(~(clear & np.isfinite(out.sum(axis=1))))
        out[doubtful] = outputs(doubtful, np.float64)
        return out

    @np.errstate(over="ignore", invalid="ignore")
    def _within_tolerance(self, points: Points, threads: int) -> Vector:
        """The errors come from a few heavy weights and a few wild rows, so all the rest can be float32."""
        roundoff, order = self._geometry.roundoff(points, self._points), np.abs(self._weights).argsort()
        usual, sizes = roundoff <= np.quantile(roundoff, _USUAL, method="lower"), np.abs(self._weights[order])
        bounds = sum_error(np.float32, sizes.cumsum(), (sizes * sizes).cumsum()) * roundoff[usual].max(initial=0)
        light, heavy = np.split(order, [np.count_nonzero(bounds < self.tolerance)])
        sums = np.zeros(len(roundoff))
        for mask, columns, dtype in (
            (usual, light, np.float32),
            (usual, heavy, np.float64),
            (~usual, order, np.float64),
        ):
            rows, weights = mask.nonzero()[0], self._weights[columns]
            sums[rows] += tiles.apply(self._geometry, points, rows, self._points, columns, weights, dtype, threads)
        return sums


def _for_tiles(weights: Any) -> Any:
    """One output as a vector, and several as CSR with 32-bit indices."""
    if weights.shape[1] == 1:
        return np.array(weights.toarray() if sp.issparse(weights) else weights, dtype=np.float64).ravel()
    weights = sp.csr_array(weights, dtype=np.float64)
    weights.indices, weights.indptr = weights.indices.astype(np.int32), weights.indptr.astype(np.int32)
    return weights
