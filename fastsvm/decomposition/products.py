"""The engine as one fit uses it: in its current precision, on its threads, with the work counted."""

from functools import cached_property

import numpy as np

from fastsvm.decomposition.level import Level
from fastsvm.decomposition.meter import Meter
from fastsvm.kernels.data import OVERFLOW
from fastsvm.kernels.errors import sum_error
from fastsvm.qp import Engine
from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector

_SINGLE_ROUNDOFF = 1e5  # beyond this, float32 kernel values are off by about 1%
_TINY = 128  # with so few rows float32 saves no time
_UNBOUNDED = 1e60  # a squared step that only a problem without a minimum takes


def suits_float32(rows: int, worst_roundoff: float) -> bool:
    """Whether a fit should begin in float32."""
    return rows > _TINY and worst_roundoff < _SINGLE_ROUNDOFF


def empty_block(engine: Engine, size: int, precision: Precision) -> Matrix:
    """A square matrix for `engine` to fill, which starts at a cache line."""
    needed = size * size * np.dtype(precision).itemsize + 64
    memory = engine.gpu.host_memory(needed) if engine.gpu else np.empty(needed, np.uint8)
    return np.ndarray((size, size), precision, memory, -memory.ctypes.data % 64)


def fill_block(out: Matrix, engine: Engine, rows: Indices, diagonal: Vector | None, threads: int, meter: Meter) -> None:
    """Write K + D among `rows` to `out`."""
    engine.block(rows, rows, out, threads)
    if diagonal is not None:
        out.reshape(-1)[:: len(rows) + 1] += diagonal
    meter.kernel_evaluations += out.size


class Products:
    def __init__(self, engine: Engine, threads: int, meter: Meter) -> None:
        self.engine, self.threads, self.meter = engine, threads, meter
        self.worst_roundoff = float(engine.roundoff.max())
        self.precision: Precision = np.float32 if suits_float32(engine.size, self.worst_roundoff) else np.float64
        # Of the weights applied since the last `take_error`:
        self._squares: dict[Precision, float] = {np.float32: 0.0, np.float64: 0.0}

    def block(self, rows: Indices, diagonal: Vector | None, precision: Precision) -> Matrix:
        """K + D among `rows`, in the solver's `precision` unless the fit has gone over to float64."""
        matrix = empty_block(self.engine, len(rows), precision if self.precision is np.float32 else np.float64)
        fill_block(matrix, self.engine, rows, diagonal, self.threads, self.meter)
        return matrix

    def apply(self, rows: Indices, columns: Indices, weights: Vector, precision: Precision | None = None) -> Vector:
        """A change to K·β, whose rounding errors stay in f."""
        precision = precision or self.precision
        self._squares[precision] += float(np.vdot(weights, weights))
        if not self.engine.definite and self._squares[precision] > _UNBOUNDED:
            raise ValueError("the problem has no minimum: the kernel is indefinite and the variables are unbounded")
        return self._product(rows, columns, weights, precision)

    def exact(self, rows: Indices, columns: Indices, weights: Vector) -> Vector:
        """K·β in float64."""
        product = self._product(rows, columns, weights, np.float64)
        if not np.isfinite(product).all():
            raise ValueError(OVERFLOW)
        return product

    def take_error(self, travelled: float) -> float:
        """The error that `apply` has left in f since the last call, for a row whose roundoff is 1.

        A kernel value's own error is the same each time that it is computed, so it counts with the net change
        of β, whose absolute sum is `travelled`.
        """
        errors = [float(sum_error(dtype, travelled, squares)) for dtype, squares in self._squares.items() if squares]
        self._squares = dict.fromkeys(self._squares, 0.0)
        return sum(errors)

    def noise(self, level: Level, top: Level) -> Vector:
        """The typical error of summing each f of `level` in float64. It is a guide for giving up, not a bound.

        |K_ij| ≤ √(K_ii K_jj), so a wild row drowns only itself, as long as its β is small.
        """
        size = max(np.linalg.norm(part.beta * self._roots[part.rows]) for part in (level, top))
        return 2.0**-53 * (size * self._roots[level.rows] + np.abs(level.f))

    @cached_property
    def _roots(self) -> Vector:
        """√|K_ii|"""
        return np.sqrt(np.abs(self.engine.diagonal(np.arange(self.engine.size))))

    def _product(self, rows: Indices, columns: Indices, weights: Vector, precision: Precision) -> Vector:
        self.meter.kernel_evaluations += len(rows) * len(columns)
        return self.engine.apply(rows, columns, weights, precision, self.threads)
