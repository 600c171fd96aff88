"""A cache of whole columns, for kernels that cost more to compute than to read back."""

import numpy as np

from fastsvm.kernels import _passes
from fastsvm.kernels.engines import DirectEngine
from fastsvm.qp import Engine
from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector
from fastsvm.runtime import affordable

COSTLY = 200  # the cost of a kernel value above which reading it back wins
_AUTO_BYTES = 2**31


class ColumnCache(DirectEngine):
    """An engine that keeps the float32 columns that `apply` uses.

    Columns are whole, so they outlive shrinking: the rows that were set aside need them too in the end. When
    the cache is full it keeps what it has, because a column that serves few rows is cheaper to recompute
    than to replace. Float64 work bypasses it.
    """

    def __init__(self, engine: Engine, capacity: int) -> None:
        self.engine = engine
        self.size, self.definite, self.cost, self.roundoff = engine.size, engine.definite, engine.cost, engine.roundoff
        self.everything = np.arange(self.size)
        self.store = np.empty((capacity, self.size), np.float32)  # untouched pages take no memory
        self.slots = np.full(self.size, -1, np.intp)
        self.filled = 0

    def block(self, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None:
        slots = self.slots[rows]
        if out.dtype != np.float32 or slots.max(initial=-1) < 0:
            return self.engine.block(rows, columns, out, threads)
        _passes.gather_block(self.store, slots, columns, out, threads)  # K is symmetric
        missing = (slots < 0).nonzero()[0]
        computed = np.empty((len(missing), len(columns)), np.float32)
        self.engine.block(rows[missing], columns, computed, threads)
        out[missing] = computed

    def apply(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision, threads: int) -> Vector:
        if dtype is not np.float32:
            return self.engine.apply(rows, columns, weights, dtype, threads)
        new = np.unique(columns[self.slots[columns] < 0])[: len(self.store) - self.filled]
        self.engine.block(new, self.everything, self.store[self.filled : self.filled + len(new)], threads)
        self.slots[new] = np.arange(self.filled, self.filled + len(new))
        self.filled += len(new)
        kept = self.slots[columns] >= 0
        out = _passes.gather_apply(self.store, self.slots[columns[kept]], rows, weights[kept], threads)
        return out if kept.all() else out + self.engine.apply(rows, columns[~kept], weights[~kept], dtype, threads)


def with_column_cache(engine: Engine, megabytes: float | None) -> Engine:
    """`engine` behind a cache of at most that size (None: automatic), if its values are costly enough."""
    if engine.cost < COSTLY or not engine.local:
        return engine
    wanted = min(4.0 * engine.size**2, _AUTO_BYTES if megabytes is None else megabytes * 2**20)
    capacity = affordable(wanted, share=0.25) // (4 * engine.size)
    return ColumnCache(engine, capacity) if capacity else engine
