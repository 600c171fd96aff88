"""The CPU's engines: one per way of getting at kernel values. `fastsvm.qp.Engine` is their contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm.kernels import _passes
from fastsvm.kernels.data import require_finite, row_chunks
from fastsvm.kernels.geometry import Geometry
from fastsvm.kernels.points import Points
from fastsvm.qp import Engine
from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector
from fastsvm.runtime import load_variant

tiles = load_variant("fastsvm.kernels._tiles")


class DirectEngine(ABC):
    """An engine for which a small block costs little, so that it can take its diagonal from blocks."""

    local = True
    gpu: Any = None

    @abstractmethod
    def block(self, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None: ...

    def diagonal(self, rows: Indices) -> Vector:
        diagonal = np.empty(len(rows))
        for start in range(0, len(rows), 128):
            some = rows[start : start + 128]
            self.block(some, some, block := np.empty((len(some), len(some))), 1)
            diagonal[start : start + 128] = block.diagonal()
        return diagonal


@dataclass(frozen=True, eq=False)
class TileEngine(DirectEngine):
    """A built-in kernel, computed from the scaled rows whenever it is needed."""

    geometry: Geometry
    points: Points
    definite: bool

    @property
    def size(self) -> int:
        return len(self.points.norms)

    @property
    def cost(self) -> float:
        return self.points.cost

    @cached_property
    def roundoff(self) -> Vector:
        return self.geometry.roundoff(self.points, self.points)

    def block(self, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None:
        tiles.block(self.geometry, self.points, rows, columns, out, threads)

    def apply(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision, threads: int) -> Vector:
        return tiles.apply(self.geometry, self.points, rows, self.points, columns, weights, dtype, threads)


class LinearEngine(TileEngine):
    """The linear kernel: `apply` is two matrix-vector products, always in float64."""

    @property
    def cost(self) -> float:
        return 0.0

    def apply(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision, threads: int) -> Vector:
        z = self.points
        return _passes.dots(z.exact, z.starts, z.features, rows, z.combination(columns, weights), threads)


@dataclass(frozen=True, eq=False)
class StoredEngine(DirectEngine):
    """A precomputed, symmetric matrix."""

    matrix: Matrix
    definite = True
    cost = 8.0

    @property
    def size(self) -> int:
        return len(self.matrix)

    @cached_property
    def roundoff(self) -> Vector:
        return _roundoff_from_diagonal(self.matrix.diagonal())

    def block(self, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None:
        _passes.gather_block(self.matrix, rows, columns, out, threads)

    def apply(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision, threads: int) -> Vector:
        return _passes.gather_apply(self.matrix, columns, rows, weights, threads)


@dataclass(frozen=True, eq=False)
class CallableEngine(DirectEngine):
    """The user's function, called on blocks of the rows as they were given."""

    function: Callable[[Any, Any], Any]
    X: Any
    definite = True
    cost = 1000.0  # NumPy code makes several passes over each block

    @property
    def size(self) -> int:
        return self.X.shape[0]

    @cached_property
    def roundoff(self) -> Vector:
        pieces = (self.X[start : start + 64] for start in range(0, self.size, 64))
        return _roundoff_from_diagonal(np.concatenate([call_kernel(self.function, X, X).diagonal() for X in pieces]))

    def block(self, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None:
        right = self.X[columns]
        for chunk in row_chunks(len(rows) * bool(len(columns)), len(columns)):
            out[chunk] = call_kernel(self.function, self.X[rows[chunk]], right)

    def apply(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision, threads: int) -> Vector:
        right, out = self.X[columns], np.zeros(len(rows))
        for chunk in row_chunks(len(rows) * bool(len(columns)), len(columns)):
            out[chunk] = call_kernel(self.function, self.X[rows[chunk]], right) @ weights
        return out


@dataclass(frozen=True, eq=False)
class SubsetEngine:
    """Some rows of another engine, renumbered from 0."""

    whole: Engine
    rows: Indices

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def definite(self) -> bool:
        return self.whole.definite

    @property
    def cost(self) -> float:
        return self.whole.cost

    @property
    def local(self) -> bool:
        return self.whole.local

    @property
    def gpu(self) -> Any:
        return self.whole.gpu

    def diagonal(self, rows: Indices) -> Vector:
        return self.whole.diagonal(self.rows[rows])

    @cached_property
    def roundoff(self) -> Vector:
        return self.whole.roundoff[self.rows]

    def block(self, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None:
        self.whole.block(self.rows[rows], self.rows[columns], out, threads)

    def apply(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision, threads: int) -> Vector:
        return self.whole.apply(self.rows[rows], self.rows[columns], weights, dtype, threads)


def call_kernel(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Matrix:
    """function(left, right) as a checked float64 array."""
    values = function(left, right)
    values = np.asarray(values.toarray() if sp.issparse(values) else values, dtype=np.float64)
    if values.shape != (wanted := (left.shape[0], right.shape[0])):
        raise ValueError(f"the kernel function returned shape {values.shape} where {wanted} was expected")
    require_finite(values, "from the kernel function")
    return values


def _roundoff_from_diagonal(diagonal: Matrix) -> Vector:
    """Stored values are off by their own rounding, and |K_ij| ≤ √(K_ii K_jj)."""
    root = np.sqrt(np.abs(diagonal), dtype=np.float64)
    return root * root.max()
