"""The state of an AutoSVC, whose preparation consists of scikit-learn's transformers.

Their insides change with scikit-learn's releases, so the state has only their public numbers. To restore them, new ones
are fitted to a few stand-in rows of the same layout and then given those numbers.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from fastsvm.estimators import SVC
from fastsvm.estimators.state import FEATURES, State, Stored, restore, state_of
from fastsvm.search.preparation import preparation

_SCALER = ("mean", "var", "max_abs", "scale", "n_samples_seen")
_PLAIN = ("classes", "best_params", "best_score", "threshold", "pos_label", "stopped", "uses_widths", "n_samples_used")


def _pack_pipeline(pipeline: Pipeline) -> State:
    numbers = prepare = pipeline["prepare"]
    packed = {"svc": state_of(pipeline["svc"])[0]}
    if isinstance(prepare, ColumnTransformer):
        (_, numbers, numeric), (_, (_, encoder), _) = prepare.transformers_[:2]
        packed["frame"] = {"names": getattr(prepare, "feature_names_in_", None), "numeric": numeric}
        packed["frame"] |= {"categories": encoder.categories_, "rare": encoder.infrequent_categories_}
    imputer, scaler = numbers
    if hasattr(imputer, "statistics_"):  # a frame may have no numbers
        packed["numbers"] = {key: getattr(scaler, f"{key}_") for key in _SCALER if hasattr(scaler, f"{key}_")}
        packed["numbers"]["medians"] = imputer.statistics_
    return packed


def _unpack_pipeline(packed: State) -> Pipeline:
    restore(svc := object.__new__(SVC), packed["svc"])
    numbers = dict(packed.get("numbers", {}))
    medians = numbers.pop("medians", np.empty(0))
    rows: Any = np.ones((2, len(medians)), medians.dtype)
    rows = (
        _frame(packed["frame"], medians) if "frame" in packed else sp.csr_array(rows) if "max_abs" in numbers else rows
    )
    prepare = preparation(rows).fit(rows)
    if numbers:
        imputer, scaler = prepare.named_transformers_["numbers"] if "frame" in packed else prepare
        imputer.statistics_ = medians
        vars(scaler).update((f"{key}_", value) for key, value in numbers.items())
    return Pipeline([("prepare", prepare), ("svc", svc)])


def _frame(packed: State, medians: Any) -> Any:
    """Rows with each category in its column, where those that have a feature of their own are the commonest."""
    import pandas as pd

    words = []
    for categories, rare in zip(packed["categories"], packed["rare"], strict=True):
        common = categories if rare is None else np.setdiff1d(categories, rare)
        words.append((np.concatenate([categories, common]), common[0]))
    count, numeric = max(len(column) for column, _ in words), set(packed["numeric"].tolist())
    padded = (np.array([*column, *[filler] * (count - len(column))], dtype=object) for column, filler in words)
    places = range(len(numeric) + len(words))
    frame = pd.DataFrame(
        {place: np.ones(count, medians.dtype) if place in numeric else next(padded) for place in places}
    )
    return frame if packed["names"] is None else frame.set_axis(packed["names"], axis=1)


AUTO_ATTRIBUTES = FEATURES | {key: Stored(f"{key}_") for key in (*_PLAIN, "feature_relevances", "cv_results")}
AUTO_ATTRIBUTES["best_estimator"] = Stored("best_estimator_", _pack_pipeline, _unpack_pipeline)
