"""Scaled rows, in the layout that the compiled loops read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm.kernels import _passes
from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector

FINISH_COST = 16  # turning a sum into a kernel value costs about as much as this many dense features
SPARSE_COST = 2.5  # and a stored value of a sparse row as much as this many


@dataclass(frozen=True, eq=False)
class Points:
    """Rows of `width` features: dense in row order, or CSR if `starts` is given.

    `exact` is float64, or float32 where that loses nothing. `norms` holds half of each row's sum of squares, or
    its sum of absolute values for the Laplacian kernel.
    """

    exact: Matrix
    starts: NDArray[np.int64] | None
    features: NDArray[np.int32] | None
    norms: Vector
    width: int

    def values(self, dtype: Precision) -> Matrix:
        """The values for work in `dtype`."""
        return self._rounded if dtype is np.float32 else self.exact

    def combination(self, rows: Indices, weights: Vector) -> Vector:
        """The weighted sum of some rows, dense."""
        return _passes.combination(self.exact, self.starts, self.features, self.width, rows, weights)

    @cached_property
    def _rounded(self) -> Matrix:
        with np.errstate(over="ignore"):  # such rows have an error bound that sends them to float64
            return self.exact.astype(np.float32, copy=False)

    @cached_property
    def terms(self) -> float:
        """The mean number of values stored per row."""
        return len(self.exact) / max(1, len(self.norms))

    @cached_property
    def largest_norm(self) -> float:
        return float(self.norms.max(initial=0))

    @cached_property
    def unit(self) -> float:
        """The one value that sparse rows hold, as fingerprints do, or 0 if they hold several."""
        if self.starts is None or not len(self.exact) or (self.exact[:64] != self.exact[0]).any():
            return 0.0
        return float(self.exact[0]) if self.exact.min() == self.exact.max() else 0.0

    @cached_property
    def cost(self) -> float:
        """The work of one kernel value, in multiplications."""
        return FINISH_COST + self.terms * (1 if self.starts is None or self.unit else SPARSE_COST)

    @cached_property
    def crowded(self) -> bool:
        """Whether the rows are sparse, yet a few dozen of them use most of the features."""
        return self.starts is not None and self.width <= 16 * self.terms

    @cached_property
    def _longest(self) -> int:
        lengths: Any = self.width if self.starts is None else np.diff(self.starts).max(initial=0)
        return int(lengths)

    def features_among(self, rows: int) -> int:
        """The most lines that a panel of so many rows needs."""
        return self.width if self.crowded else min(self.width, rows * self._longest, len(self.exact))
