"""The general problem, and the two kernel operations that solving it takes."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector, on_host


class Engine(Protocol):
    """Computes pieces of a square kernel matrix K. Indices are trusted to be in range."""

    @property
    def size(self) -> int:
        """The number of rows."""

    @property
    def definite(self) -> bool:
        """False if K may have negative eigenvalues."""

    @property
    def cost(self) -> float:
        """The work of one kernel value in `apply`, roughly in multiplications."""

    @property
    def local(self) -> bool:
        """False if whole columns would have far to travel, so that they must not be cached here."""

    @property
    def gpu(self) -> Any:
        """The `fastsvm.runtime.gpu.Gpu` that holds the rows, or None."""

    @property
    def roundoff(self) -> Vector:
        """For each row, the typical error of its kernel values, in units of the precision's epsilon."""

    def block(self, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None:
        """Write K[rows][:, columns] to `out`, which is C-ordered, in the precision of `out`."""

    def apply(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision, threads: int) -> Vector:
        """K[rows][:, columns] @ weights, with kernel values at least as precise as `dtype`."""

    def diagonal(self, rows: Indices) -> Vector:
        """K[rows, rows] in float64, for one row or more."""


class Problem:
    """Minimise ½ βᵀ(K + D)β − pᵀβ with low ≤ β ≤ high and the sum of β fixed within each of one or two groups.

    Parameters
    ----------
    kernel
        A `KernelMatrix`.
    p, low, high
        One value per variable, or one for all. Bounds may be infinite.
    total
        The sum of β; with `groups`, one sum per group.
    groups
        Each variable's group, 0 or 1.
    rows
        Each variable's row of the kernel matrix, where variables share rows as in regression. Default: one each.
    diagonal
        The diagonal of D, non-negative. Default: zero.

    Examples
    --------
    A classifier with labels y = ±1 and cost C, in β = yα:

    >>> Problem(KernelMatrix(X), p=y, low=np.minimum(0, C * y), high=np.maximum(0, C * y))
    """

    def __init__(
        self,
        kernel: Any,
        p: ArrayLike,
        low: ArrayLike,
        high: ArrayLike,
        total: float | Sequence[float] = 0.0,
        *,
        groups: ArrayLike | None = None,
        rows: ArrayLike | None = None,
        diagonal: ArrayLike | None = None,
    ) -> None:
        if not hasattr(kernel, "engine"):
            raise TypeError("kernel must be a KernelMatrix; wrap a matrix in KernelMatrix(K, kernel='precomputed')")
        self.kernel = kernel
        self.engine: Engine = kernel.engine
        self.rows = None if rows is None else checked_indices(rows, self.engine.size, "rows").copy()
        self.size = self.engine.size if self.rows is None else len(self.rows)
        if not self.size:
            raise ValueError("the problem has no variables")
        self.p, self.low, self.high = self.vector(p, "p"), self.vector(low, "low"), self.vector(high, "high")
        self.diagonal = None if diagonal is None else self.vector(diagonal, "diagonal")
        self.groups = None if groups is None else self._group_numbers(groups)
        self.totals = self._totals(total)
        if not np.isfinite(self.p).all():
            raise ValueError("p contains NaN or infinity")
        if not (self.low <= self.high).all() or self.low.max() == np.inf or self.high.min() == -np.inf:
            raise ValueError("each variable needs low <= high, with a finite value between them and no NaN")
        if self.diagonal is not None and not (self.diagonal.min() >= 0 and self.diagonal.max() < np.inf):
            raise ValueError("diagonal must be finite and non-negative")
        for members, wanted in zip(self.members(), self.totals, strict=True):
            least, most = self.low[members].sum(), self.high[members].sum()
            if not least - 1e-12 * abs(least) <= wanted <= most + 1e-12 * abs(most):
                raise ValueError(f"infeasible: the bounds allow sums from {least:g} to {most:g}, not {wanted:g}")

    def members(self) -> list[slice | Indices]:
        """An index of each group's variables."""
        return [slice(None)] if self.groups is None else [np.flatnonzero(self.groups == g) for g in (0, 1)]

    def vector(self, values: ArrayLike, name: str) -> Vector:
        """A float64 copy of `values` with one entry per variable."""
        array = np.array(on_host(values), dtype=np.float64)
        if array.shape not in ((), (self.size,)):
            raise ValueError(f"{name} has shape {array.shape}, but the problem has {self.size} variables")
        return array if array.ndim else np.full(self.size, array)

    def _group_numbers(self, groups: ArrayLike) -> Indices:
        numbers = self.vector(groups, "groups")
        if not ((numbers == 0) | (numbers == 1)).all() or numbers.min() == numbers.max():
            raise ValueError("groups must hold 0 and 1, and nothing else")
        return numbers.astype(np.intp)

    def _totals(self, total: float | Sequence[float]) -> Vector:
        totals, count = np.array(total, dtype=np.float64), 1 if self.groups is None else 2
        if totals.shape not in ((), (count,)) or not np.isfinite(totals).all():
            raise ValueError(f"total must be one finite number for each of the {count} group(s), not {total!r}")
        return np.full(count, totals)


def checked_indices(indices: ArrayLike, size: int, name: str) -> Indices:
    """`indices` as a contiguous vector that compiled code can trust."""
    array = np.asarray(on_host(indices))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"{name} must be a one-dimensional array of integers")
    if array.size and (array.min() < 0 or array.max() >= size):
        raise ValueError(f"{name} must lie between 0 and {size - 1}")
    return np.ascontiguousarray(array, dtype=np.intp)
