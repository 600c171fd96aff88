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
    return np.array([_holds_numbers(column) for _, column in X.items()], dtype=bool)


def _holds_numbers(column: Any) -> bool:
    """Floats count even in a column of objects, or each would be a category of its own."""
    from pandas.api.types import infer_dtype  # optional, but there since this is a frame's column

    if column.dtype == object:
        return infer_dtype(column) in ("floating", "mixed-integer-float", "decimal")
    return getattr(column.dtype, "kind", "O") in "biuf"


def has_categories(X: Any) -> bool:
    """Whether X is a pandas data frame with a column that is not numeric."""
    return hasattr(X, "iloc") and X.ndim == 2 and not _numeric(X).all()


def _as_words(frame: Any) -> Any:
    """One type for the encoder, and one category for None, NaN and NA."""
    return frame.astype(object).where(frame.notna(), "missing").map(_word)


def _word(value: Any) -> str:
    """One gap makes pandas read a column of codes as floats, so 3.0 is the category 3."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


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
