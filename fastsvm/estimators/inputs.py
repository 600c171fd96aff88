"""Check X and y without copying or converting them. The kernels find NaN and infinity in a pass of their own."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from fastsvm.kernels.data import is_dask_array, with_known_shape

_PLAIN = {1: (np.ndarray,), 2: (np.ndarray, sparse.csr_array, sparse.csr_matrix)}
_AS_GIVEN = {"accept_sparse": "csr", "ensure_all_finite": False}


def training_data(estimator: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """X as an array or CSR, and y as a vector or None. Records the number and names of the features."""
    supervised = not isinstance(estimator, OutlierMixin)
    for stale in ("n_features_in_", "feature_names_in_"):
        vars(estimator).pop(stale, None)
    if _plain(X, 2) and (not supervised or (_plain(y, 1) and len(y) == X.shape[0] and np.isfinite(y).all())):
        estimator.n_features_in_ = X.shape[1]
        return X, y
    _require_widths_in_order(estimator.gamma, X)
    y = y.compute() if is_dask_array(y) else y
    require_labels(y)
    if is_dask_array(X):
        X = X.compute() if estimator.engine != "dask" else with_known_shape(X)
    _refuse_sparse_precomputed(estimator.kernel, X)
    if not (callable(estimator.kernel) or is_dask_array(X)):
        checked = validate_data(estimator, X, y, **_AS_GIVEN)
        return checked if supervised else (checked, None)
    rows = X if is_dask_array(X) else _rows_for_callable(X)
    validate_data(estimator, X, y, skip_check_array=True, ensure_2d=rows.ndim == 2)
    if supervised:
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(rows, y)
    return rows, y


def require_labels(y: Any, name: str = "y") -> None:
    """Name the gaps among labels that are Python objects. Sorting them would fail with a message about types."""
    labels = np.asarray(y)
    if labels.dtype == object and labels.ndim and not all(map(_is_label, labels.flat)):
        raise ValueError(f"{name} has missing labels (None, NA or NaN)")


def _is_label(value: Any) -> bool:
    same = value == value  # False for NaN, and not even a truth value for pandas' NA
    return value is not None and (same is True or same is np.True_)


def query_data(estimator: Any, X: Any) -> Any:
    """X as an array or CSR with the features that `estimator` was fitted on."""
    kernel = estimator.kernel_.name
    if callable(kernel):
        validate_data(estimator, X, reset=False, skip_check_array=True)
        return _rows_for_callable(X)
    _refuse_sparse_precomputed(kernel, X)
    if _plain(X, 2) and X.shape[1] == estimator.n_features_in_ and not hasattr(estimator, "feature_names_in_"):
        return X
    return validate_data(estimator, X, reset=False, **_AS_GIVEN)


def _plain(array: Any, dimensions: int) -> bool:
    """scikit-learn's checks would pass such an array unchanged, and take longer over it than a small problem does."""
    return (
        type(array) in _PLAIN[dimensions]
        and array.ndim == dimensions
        and array.dtype.kind in "fiub"
        and all(array.shape)
    )


def _require_widths_in_order(gamma: Any, X: Any) -> None:
    """Widths go by position, so a pandas Series of them must not be labelled otherwise than X's columns."""
    labelled = hasattr(gamma, "reindex") and hasattr(X, "columns")
    if labelled and list(gamma.index) not in (list(X.columns), list(range(len(gamma)))):
        raise ValueError("gamma's index differs from the columns of X. Pass gamma[X.columns]")


def _refuse_sparse_precomputed(kernel: Any, X: Any) -> None:
    if isinstance(kernel, str) and kernel == "precomputed" and sparse.issparse(X):
        raise TypeError("Sparse precomputed kernel matrices cannot be used; pass X.toarray()")


def _rows_for_callable(X: Any) -> Any:
    """Something that an index array cuts into blocks. Strings, graphs or ragged sequences go in an object array."""
    if hasattr(X, "tocsr"):
        return X.tocsr()
    try:
        rows = np.asarray(X)
    except ValueError:  # ragged
        rows = np.fromiter(X, dtype=object)
    if rows.ndim == 0 or len(rows) == 0:
        raise ValueError(f"X must be a sequence of at least one sample, not {X!r}")
    return rows.astype(object) if rows.dtype.kind in "US" else rows
