"""Cut the rows into folds, and say what is wrong with a fold."""

from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from fastsvm.qp.arrays import Indices, on_host

Splits = list[tuple[Indices, Indices]]


def splits_of(splitter: Any, X: Any, y: Any, **params: Any) -> Splits:
    """The training and the held-out rows of each fold, as indices."""
    splits = [(_indices(train), _indices(test)) for train, test in splitter.split(X, y, **params)]
    if not splits:
        raise ValueError("cv gives no folds; a generator of splits can be used only once")
    return splits


def _indices(rows: Any) -> Indices:
    """One side of a split, which may have come as a mask."""
    rows = np.asarray(on_host(rows))
    return np.flatnonzero(rows) if rows.dtype == bool else rows


def stratified_splits(folds: int, y: Any, groups: Any, random: np.random.RandomState) -> Splits:
    """Shuffled, stratified folds that keep each group together."""
    splitter = (StratifiedKFold if groups is None else StratifiedGroupKFold)(folds, shuffle=True, random_state=random)
    return list(splitter.split(y, y, groups))


def missing_class(y: Any, splits: Splits) -> str:
    """What to say about the first fold that trains without some class or is scored on just one, or ""."""
    y = np.asarray(y)
    if y.size != len(np.atleast_1d(y)) or y.ndim == 0:
        return ""
    classes, labels, counts = np.unique(y.ravel(), return_inverse=True, return_counts=True)
    for fold, (train, test) in enumerate(splits):
        for side, rows in (("training", train), ("held-out", test)):
            absent = np.flatnonzero(np.bincount(labels[rows], minlength=len(classes)) == 0)
            harmless = side == "held-out" and (len(rows) == 1 or len(classes) - len(absent) > 1)
            if len(absent) and not harmless:
                effect = "It cannot learn that class" if side == "training" else "ROC AUC and F are undefined on them"
                return (
                    f"The {side} rows of fold {fold} have none of class {classes.tolist()[absent[0]]!r}, which has "
                    f"{counts[absent[0]]} of the {len(y)} rows. {effect}. Use fewer folds, or StratifiedKFold or "
                    "StratifiedGroupKFold."
                )
    return ""


def weightless_fold(weight: Any, splits: Splits) -> str:
    """What to say about the first fold whose training or held-out rows all have a weight of 0, or ""."""
    if np.ndim(weight) != 1:
        return ""
    counted = np.flatnonzero(weight)
    for fold, (train, test) in enumerate(splits):
        for side, rows in (("training", train), ("held-out", test)):
            if not np.isin(rows, counted).any():
                return (
                    f"The {side} rows of fold {fold} all have a sample_weight of 0. Drop the rows of weight 0, or "
                    "shuffle the folds."
                )
    return ""
