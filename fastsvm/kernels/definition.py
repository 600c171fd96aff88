"""A kernel's name and parameters, checked and with `gamma` resolved to numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm.kernels.data import require_finite, row_chunks
from fastsvm.qp.arrays import Vector, on_host

NAMES = ("rbf", "linear", "poly", "sigmoid", "laplacian", "tanimoto", "precomputed")
WITH_GAMMA = ("rbf", "poly", "sigmoid", "laplacian")
Moments = Callable[[Any, Vector, float], tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel function. `gamma` is one number or one per feature."""

    name: str | Callable[[Any, Any], Any]
    gamma: float | Vector = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def definite(self) -> bool:
        """False if a kernel matrix may have negative eigenvalues. A user's own kernel is taken at its word."""
        return self.name != "sigmoid" and not (self.name == "poly" and self.coef0 < 0 and self.degree > 1)


def define(
    X: Any, name: Any, gamma: Any, degree: Any, coef0: Any, sample_weight: Any, measure: Moments | None = None
) -> Kernel:
    """Check the parameters against the data. `measure` stands in for `moments` where the rows are elsewhere."""
    if not (callable(name) or (isinstance(name, str) and name in NAMES)):
        raise ValueError(f"unknown kernel {name!r}; use a callable or one of {', '.join(NAMES)}")
    if not isinstance(degree, Integral) or not 0 <= int(degree) < 2**31:
        raise ValueError(f"degree must be a non-negative integer, not {degree!r}")
    if not isinstance(coef0, Real) or not np.isfinite(float(coef0)):
        raise ValueError(f"coef0 must be a finite number, not {coef0!r}")
    used = name in WITH_GAMMA
    if not isinstance(gamma, str):
        gamma = _numeric_gamma(gamma, X.shape[1] if used else None)
    elif gamma not in ("scale", "auto"):
        raise ValueError(f"gamma must be 'scale', 'auto', a number or one number per feature, not {gamma!r}")
    elif not used:
        gamma = 1.0
    elif gamma == "auto":
        gamma = 1 / X.shape[1]
    else:
        spread = _variance(X, sample_weight, measure or moments) * X.shape[1]
        if not np.isfinite(spread) or 0 < spread < 1e-308:
            raise ValueError("gamma='scale' overflows: the variance of X is beyond the range of float64. Scale X")
        gamma = 1 / spread if spread > 0 else 1.0
    return Kernel(name, gamma, int(degree), float(coef0))


def _numeric_gamma(gamma: Any, features: int | None) -> float | Vector:
    values = np.array(on_host(gamma))
    if values.dtype.kind not in "buif":
        raise ValueError(f"gamma must be 'scale', 'auto', a number or an array with one per feature, not {gamma!r}")
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"gamma must be finite and not negative, but it is {gamma!r}")
    if values.ndim == 0:
        return float(values)
    if features is not None and values.shape != (features,):
        raise ValueError(f"gamma has shape {values.shape}, but X has {features} features; give one value or one each")
    return values.astype(np.float64)


@np.errstate(over="ignore", invalid="ignore")
def _variance(X: Any, sample_weight: Any, measure: Moments) -> float:
    """The variance of all of X's values, with each row counted as often as its weight says."""
    rows, width = X.shape
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (rows,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError("sample_weight must hold one finite, non-negative number per row, not all zero")
    weights = weights / (weights.sum() * width)
    first = int(weights.argmax())
    # Moments about one of the values, so that constant data has a variance of exactly 0.
    mean, square = measure(X, weights, float(X[first : first + 1][0, 0]))
    # Rounded, so that the same data gives the same gamma whatever its container and the order of its sums.
    return float(f"{square - mean * mean:.12g}")


@np.errstate(over="ignore", invalid="ignore")
def moments(X: Any, weights: Vector, shift: float) -> tuple[float, float]:
    """The sums of X − shift and of its squares, with a weight for each row."""
    rows, width = X.shape
    if sp.issparse(X):
        stored = np.diff(X.indptr)
        each, zeros = np.repeat(weights, stored), weights @ (width - stored)
        values = X.data.astype(np.float64) - shift
        mean, square = each @ values - zeros * shift, (each * values) @ values + zeros * shift * shift
    else:
        mean = square = 0.0
        for chunk in row_chunks(rows, 32 * width):  # small enough to stay in the processor's cache
            values = np.subtract(X[chunk], shift, dtype=np.float64)
            mean += weights[chunk] @ np.einsum("ij->i", values)
            square += weights[chunk] @ np.einsum("ij,ij->i", values, values)
    if not np.isfinite(square):
        require_finite(X)
    return mean, square
