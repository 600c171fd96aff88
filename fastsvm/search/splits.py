"""Cut the rows into folds, and say what is wrong with a fold."""

from collections.abc import Iterator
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
    for fold, side, rows in _sides(splits):
        if not len(rows):
            raise ValueError(f"Fold {fold} of cv has no {side} rows")
    return splits


def _sides(splits: Splits) -> Iterator[tuple[int, str, Indices]]:
    """Each side of each fold: the fold's number, the side's name, and its rows."""
    for fold, (train, test) in enumerate(splits):
        yield fold, "training", train
        yield fold, "held-out", test


def _indices(rows: Any) -> Indices:
    """One side of a split, which may have come as a mask."""
    rows = np.asarray(on_host(rows))
    return np.flatnonzero(rows) if rows.dtype == bool else rows


def stratified_splits(folds: int, y: Any, groups: Any, random: np.random.RandomState) -> Splits:
    """Shuffled, stratified folds that keep each group together."""
    splitter = (StratifiedKFold if groups is None else StratifiedGroupKFold)(folds, shuffle=True, random_state=random)
    return list(splitter.split(y, y, groups))


def faulty_fold(splits: Splits, y: Any, weight: Any) -> str:
    """What to say about the first fold that cannot be fitted or scored, or "". y holds classes, or is None.

    A row of weight 0 does not count, as in a fit.
    """
    if np.ndim(weight) != 1 or np.all(weight):
        return _missing_class(y, splits, slice(None), "Use fewer folds, or StratifiedKFold or StratifiedGroupKFold.")
    counted, remedy = np.asarray(weight) != 0, "Drop the rows of weight 0, or use fewer, shuffled folds."
    splits = [(train[counted[train]], test[counted[test]]) for train, test in splits]
    for fold, side, rows in _sides(splits):
        if not len(rows):
            return f"The {side} rows of fold {fold} all have a sample_weight of 0. {remedy}"
    return _missing_class(y, splits, counted, f"Only rows with a positive sample_weight count. {remedy}")


def _missing_class(y: Any, splits: Splits, counted: Any, remedy: str) -> str:
    """About the first fold that trains without some class of the `counted` rows, or is scored on just one."""
    y = np.asarray(y)
    if y.size != len(np.atleast_1d(y)) or y.ndim == 0:
        return ""
    classes, labels = np.unique(y.ravel(), return_inverse=True)
    counts = np.bincount(labels[counted], minlength=len(classes))
    for fold, side, rows in _sides(splits):
        present = np.bincount(labels[rows], minlength=len(classes)) > 0
        absent = np.flatnonzero(~present & (counts > 0))
        harmless = side == "held-out" and (len(rows) == 1 or present.sum() > 1)
        if len(absent) and not harmless:
            effect = "It cannot learn that class" if side == "training" else "ROC AUC and F are undefined on them"
            return (
                f"The {side} rows of fold {fold} have none of class {classes.tolist()[absent[0]]!r}, which has "
                f"{counts[absent[0]]} of the {counts.sum()} rows. {effect}. {remedy}"
            )
    return ""
