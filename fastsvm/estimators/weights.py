"""Weights as repeat counts: 0 removes a row and k repeats it k times."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.class_weight import compute_class_weight

from fastsvm.qp.arrays import Indices, Vector, on_host


def sample_weights(sample_weight: ArrayLike | None, size: int) -> Vector:
    """One finite, non-negative weight per row, not all zero."""
    if sample_weight is None:
        return np.ones(size)
    try:
        weight = np.asarray(on_host(sample_weight), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold a number for every row: {error}") from None
    if weight.shape not in ((), (size,)):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {size} rows")
    _check(weight, "sample_weight")
    return np.full(size, weight)


def class_weights(class_weight: Any, classes: NDArray[Any], labels: Indices, weight: Vector) -> Vector:
    """The factor on each class's weights. "balanced" gives the classes that have any weight equal totals."""
    if not class_weight:
        return np.ones(len(classes))
    if class_weight == "balanced":
        totals = np.bincount(labels, weight, len(classes))
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(len(classes)), where=totals > 0)
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    _check(factors, "class_weight")
    return factors


def _check(weight: Vector, name: str) -> None:
    if not np.isfinite(weight).all():
        raise ValueError(f"{name} contains NaN or infinity")
    if weight.min() < 0:
        raise ValueError(f"{name} must not be negative, but contains {weight.min():g}")
    if not weight.any():
        raise ValueError(f"{name} is zero everywhere; at least one weight must be positive")
