"""The public face of the engines."""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike

from fastsvm.kernels.data import as_rows, is_dask_array, require_finite
from fastsvm.kernels.definition import Kernel, define
from fastsvm.kernels.engines import CallableEngine, LinearEngine, StoredEngine, SubsetEngine, TileEngine, call_kernel
from fastsvm.kernels.geometry import prepare
from fastsvm.qp import Engine
from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector, on_host
from fastsvm.qp.problem import checked_indices
from fastsvm.runtime import claim_threads, require_memory, thread_count

ENGINES = ("cpu", "cuda", "dask")
_ONE_CALL = 512  # rows up to which a callable is asked once for the whole matrix


class KernelMatrix:
    """The kernel matrix of the rows of X, computed piece by piece.

    Parameters
    ----------
    X
        A dense array or a sparse matrix, CuPy's too. It is scaled into a private copy; only a precomputed matrix
        and the rows for a callable are used in place.
    kernel
        "rbf", "linear", "poly", "sigmoid", "laplacian", "tanimoto", "precomputed" (X is the symmetric matrix
        itself), or a function that takes two blocks of rows and returns their kernel values.
    gamma
        A number, one number per feature (0 switches a feature off), "scale" for 1 / (features × X.var()), or
        "auto" for 1 / features.
    degree, coef0
        As in (γ x·z + coef0)^degree and tanh(γ x·z + coef0).
    sample_weight
        How often each row counts in the variance for "scale".
    n_jobs
        Threads. None is every core that the process may use.
    engine
        "cpu"; "cuda" to keep the rows on the current GPU; or "dask" to keep them on the workers of the current Dask
        client until `close`. X may then be a Dask array.

    Attributes
    ----------
    definition
        The kernel's name and parameters, with `gamma` as numbers.
    """

    def __init__(
        self,
        X: Any,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        *,
        gamma: ArrayLike | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        sample_weight: ArrayLike | None = None,
        n_jobs: int | None = None,
        engine: str = "cpu",
    ) -> None:
        self.n_jobs = n_jobs
        self.engine: Engine
        self.remote: Any = None  # the engine, if it holds rows outside this process
        if not (isinstance(engine, str) and engine in ENGINES):
            raise ValueError(f"unknown engine {engine!r}; use one of {', '.join(ENGINES)}")
        if engine != "cpu" and (callable(kernel) or (isinstance(kernel, str) and kernel == "precomputed")):
            kind = "callable" if callable(kernel) else "precomputed"
            raise ValueError(f"engine={engine!r} takes the built-in kernels only, not a {kind} one. Use engine='cpu'")
        X, sample_weight = on_host(X), on_host(sample_weight)
        if engine == "dask":
            self.engine = self.remote = _dask_engine()(X, kernel, gamma, degree, coef0, sample_weight)
            self.definition: Kernel = self.remote.definition
            return
        build = _engine_for_points(engine, linear=isinstance(kernel, str) and kernel == "linear")
        X = X.compute() if is_dask_array(X) else X
        X = indexable(X) if callable(kernel) else as_rows(X)
        if X.shape[0] == 0:
            raise ValueError("X has no rows")
        self.definition = define(X, kernel, gamma, degree, coef0, sample_weight)
        if callable(kernel) and X.shape[0] <= _ONE_CALL:
            self.engine = StoredEngine(np.require(call_kernel(kernel, X, X), requirements=["C", "O"]))
        elif callable(kernel):
            self.engine = CallableEngine(kernel, X)
        elif kernel == "precomputed":
            self.engine = StoredEngine(_square(X))
        else:
            self.engine = build(*prepare(self.definition, X, thread_count(n_jobs)), self.definition.definite)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, rows)"""
        return self.engine.size, self.engine.size

    def block(self, rows: ArrayLike | None, columns: ArrayLike | None, dtype: DTypeLike = np.float64) -> Matrix:
        """K[rows][:, columns] as a new array, computed in `dtype`. None stands for all indices."""
        rows, columns = self._indices(rows, "rows"), self._indices(columns, "columns")
        needed = len(rows) * len(columns) * np.dtype(dtype).itemsize
        require_memory(needed, f"A block of {len(rows)} × {len(columns)}", "Ask for less at a time, or use apply.")
        out = np.empty((len(rows), len(columns)), _precision(dtype))
        with claim_threads(self.n_jobs) as threads:
            self.engine.block(rows, columns, out, threads)
        return _in_range(out, dtype) if out.dtype == np.float32 and self._may_overflow else out

    def columns(self, indices: ArrayLike, dtype: DTypeLike = np.float64) -> Matrix:
        """K[:, indices], with each column contiguous in memory."""
        return self.block(self._indices(indices, "indices"), None, dtype).T

    def apply(
        self, rows: ArrayLike | None, columns: ArrayLike | None, weights: ArrayLike, dtype: DTypeLike = np.float64
    ) -> Vector:
        """K[rows][:, columns] @ weights, without storing the block. Kernel values are computed in `dtype`."""
        rows, columns = self._indices(rows, "rows"), self._indices(columns, "columns")
        weights = np.asarray(on_host(weights), dtype=np.float64)
        if weights.shape != columns.shape:
            raise ValueError(f"weights has shape {weights.shape}, but there are {len(columns)} columns")
        require_finite(weights[:, None], "weights")
        used = np.flatnonzero(weights)
        with claim_threads(self.n_jobs) as threads:
            return _in_range(self.engine.apply(rows, columns[used], weights[used], _precision(dtype), threads), dtype)

    def subset(self, rows: ArrayLike) -> "KernelMatrix":
        """The kernel matrix of some of the rows. It shares the scaled data, so it costs next to nothing."""
        part = copy.copy(self)
        part.engine = SubsetEngine(self.engine, self._indices(rows, "rows").copy())
        return part

    def close(self) -> None:
        """Free the rows that a cluster holds, for this matrix and its subsets. Other memory goes with the matrix."""
        if self.remote is not None:
            self.remote.close()

    @cached_property
    def _may_overflow(self) -> bool:
        """The error bounds grow with the rows. Looking through every block would cost more than computing it."""
        return bool(self.engine.roundoff.max(initial=0) > 1e15)

    def _indices(self, indices: ArrayLike | None, name: str) -> Indices:
        return np.arange(self.engine.size) if indices is None else checked_indices(indices, self.engine.size, name)


def _engine_for_points(engine: str, linear: bool) -> Callable[..., Engine]:
    if engine == "cpu":
        return LinearEngine if linear else TileEngine
    from fastsvm.kernels.cuda.engine import CudaEngine, Gpu, LinearCudaEngine

    return partial(LinearCudaEngine if linear else CudaEngine, Gpu())


def _dask_engine() -> Any:
    try:
        import distributed  # noqa: F401
    except ImportError as error:
        raise ImportError("engine='dask' needs Dask. Install it with: pip install 'fastsvm[dask]'") from error
    from fastsvm.kernels.dask.engine import DaskEngine

    return DaskEngine


def indexable(X: Any) -> Any:
    """Rows for a callable: as they were given, but such that an array of indices selects some."""
    X = X.tocsr() if sp.issparse(X) else np.asarray(X)
    if X.ndim == 0:
        raise ValueError(f"X must be a sequence of samples, not {X.item()!r}")
    if X.ndim == 2 and X.dtype.kind == "f":
        require_finite(X)
    return X


def _square(X: Any) -> Matrix:
    if sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported; pass a dense matrix")
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"a precomputed kernel matrix must be square, but its shape is {X.shape}")
    require_finite(X)
    return np.ascontiguousarray(X.T if X.flags.f_contiguous else X, np.result_type(X.dtype, np.float32))


def _in_range(values: Any, dtype: DTypeLike) -> Any:
    if not np.isfinite(values).all():
        raise ValueError(f"kernel overflow: the values are too large for {np.dtype(dtype)}. Scale X, or lower gamma")
    return values


def _precision(dtype: DTypeLike) -> Precision:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    return np.float32 if np.dtype(dtype) == np.float32 else np.float64
