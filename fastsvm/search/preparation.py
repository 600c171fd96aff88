"""From raw columns to features on one scale."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

_MOST_CATEGORIES = 64  # per column; the rarer ones share a feature


def _numeric(X: Any) -> np.ndarray:
    return np.array([getattr(dtype, "kind", "O") in "biuf" for dtype in X.dtypes], dtype=bool)


def has_categories(X: Any) -> bool:
    """Whether X is a pandas data frame with a column that is not numeric."""
    return hasattr(X, "iloc") and X.ndim == 2 and not _numeric(X).all()


def _as_words(frame: Any) -> Any:
    """One type for the encoder, and one category for None, NaN and NA."""
    return frame.astype(object).where(frame.notna(), "missing").astype(str)


def preparation(X: Any) -> Any:
    """An unfitted transformer for data like X. Sparse data stays sparse, and its rare features are not blown up."""
    scaler = MaxAbsScaler() if sparse.issparse(X) else StandardScaler()
    numbers = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), scaler)
    if not has_categories(X):
        return numbers.set_output(transform="default")
    words = make_pipeline(
        FunctionTransformer(_as_words, feature_names_out="one-to-one"),
        OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_CATEGORIES, sparse_output=False),
    )
    numeric = _numeric(X)
    columns = [("numbers", numbers, numeric.nonzero()[0]), ("categories", words, (~numeric).nonzero()[0])]
    return ColumnTransformer(columns, verbose_feature_names_out=False).set_output(transform="default")
