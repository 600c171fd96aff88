"""The caller's data in one of two forms, a dense array or canonical CSR, without changing the original."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm.kernels import _passes

OVERFLOW = "kernel overflow: the kernel values are too large for float64. Scale X, or lower gamma, coef0 or degree"
_CHUNK = 2**21  # values handled at a time where a temporary copy is needed


def as_rows(X: Any) -> Any:
    """X as a 2-D array of uint8, float32 or float64, or as CSR with sorted, unique indices."""
    X = X if sp.issparse(X) else np.asarray(X)
    require_table(X)
    if sp.issparse(X):
        return _canonical(X)
    if X.dtype == np.bool_:
        return X.view(np.uint8)
    if X.dtype in (np.uint8, np.float32, np.float64) and X.flags.aligned:
        return X
    return X.astype(np.float32 if X.dtype.itemsize <= 2 else np.float64)


def require_table(X: Any) -> None:
    """Check the shape and the type of an array of any kind."""
    if X.ndim != 2 or X.shape[1] == 0:
        raise ValueError(f"X must have two dimensions and at least one column, but its shape is {X.shape}")
    if X.dtype.kind not in "buifO":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")


def is_dask_array(X: Any) -> bool:
    """Tell without importing Dask."""
    return type(X).__module__.startswith("dask.array")


def with_known_shape(X: Any) -> Any:
    """A Dask array whose chunk sizes are known. The caller's own is left as it is."""
    return X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X


def _canonical(X: Any) -> Any:
    if X.shape[1] >= 2**31:
        raise ValueError(f"X has {X.shape[1]} columns; the limit is 2^31 - 1")
    dtype = np.float32 if X.dtype.itemsize <= 2 or X.dtype == np.float32 else np.float64
    X = X.tocsr()
    # SciPy's own flags are not trusted, and not set: they would go stale if the caller changed the indices.
    in_range, ordered = _passes.survey_csr(
        X.indptr.astype(np.int64, copy=False), X.indices, X.shape[0], X.shape[1], len(X.data)
    )
    if not in_range:
        raise ValueError("X is a corrupt sparse matrix: its indices lie outside its shape")
    if ordered and X.dtype == dtype:
        return X
    X = sp.csr_array((X.data, X.indices, X.indptr), X.shape, copy=True)
    X.sum_duplicates()  # in X's own type, as toarray() does: a bit that is set twice is still 1
    return X.astype(dtype, copy=False)


def row_chunks(count: int, width: float) -> Iterator[slice]:
    """Runs of rows that hold a bounded number of values."""
    step = max(1, int(_CHUNK / max(width, 1)))
    return (slice(start, start + step) for start in range(0, count, step))


def require_finite(X: Any, name: str = "X") -> None:
    values = X.data[:, None] if sp.issparse(X) else X
    for chunk in row_chunks(*values.shape):
        if not np.isfinite(values[chunk]).all():
            cause = "NaN" if np.isnan(values[chunk]).any() else "infinity"
            raise ValueError(f"Input {name} contains {cause}; fastsvm needs finite values, so impute or drop it")
