"""From raw columns to features on one scale."""

import sys
import warnings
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


def gaps_as_nan(X: Any) -> Any:
    """X with NaN for each gap among objects, since pandas' NA cannot be converted to a float."""
    if isinstance(X, list | tuple) and (rows := np.asarray(X)).dtype == object:
        X = rows
    if isinstance(X, np.ndarray) and X.dtype == object and (pandas := sys.modules.get("pandas")):
        return np.where(pandas.isna(X), np.nan, X)
    if hasattr(X, "iloc") and X.ndim == 2:
        X = X.copy(deep=False)
        for place in np.flatnonzero(X.dtypes == np.dtype(object)):
            X.isetitem(place, gaps_as_nan(X.iloc[:, place].to_numpy()))
    return X


def warn_of_lost_numbers(X: Any) -> None:
    """One "?" among measurements makes a column of words, whose encoding loses their order and most of their values."""
    if not has_categories(X):
        return
    from pandas import to_numeric

    for name, column in X.loc[:, ~_numeric(X)].items():
        if column.dtype != "category":
            count = to_numeric(column.astype(str).drop_duplicates(), errors="coerce").count()
            if count > _MOST_CATEGORIES:
                message = (
                    f"Column {name!r} has {count} different numbers, but its type is {column.dtype}, so each is taken "
                    "for a category. Convert it with pandas.to_numeric(errors='coerce'), or with astype('category') "
                    "if they are codes."
                )
                warnings.warn(message, UserWarning, stacklevel=3)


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
