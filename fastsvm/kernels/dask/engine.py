"""The two kernel operations on sharded rows, and the choice between the cluster and the client for each call."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from fastsvm.kernels.dask import tasks
from fastsvm.kernels.dask.pieces import Outline, Piece, Store, join
from fastsvm.kernels.dask.shards import Shards
from fastsvm.kernels.dask.tasks import Columns
from fastsvm.kernels.definition import Kernel, define, moments
from fastsvm.kernels.engines import tiles
from fastsvm.kernels.geometry import Geometry, choose_geometry
from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector
from fastsvm.runtime import affordable

STORE_BYTES = 2**28  # for the rows that the client has fetched
FEW_ROWS = 2**15  # the most that it fetches for one call
ROUND_WORK = 1.2e9  # multiplications that one thread does in the time of a round
INLINE_BYTES = 2**22  # columns up to this size go out with the tasks; more go from worker to worker
_VALUE_BYTES = 12  # a sparse value and its feature


class DaskEngine:
    """A built-in kernel on rows that stay with the workers of the current Dask client.

    Attributes
    ----------
    definition
        The kernel, with `gamma` as numbers.
    shards
        The rows. Their `traffic` counts rounds and bytes.
    """

    local, gpu = False, None

    def __init__(self, X: Any, name: Any, gamma: Any, degree: Any, coef0: Any, sample_weight: Any) -> None:
        self.shards = Shards(X)
        try:
            self.definition: Kernel = define(self.shards, name, gamma, degree, coef0, sample_weight, _moments)
            counts = self.shards.map(tasks.stored_values, self.shards.everywhere(), raw=True)
            stored = None if None in counts else sum(counts)
            self.geometry, whole = choose_geometry(self.definition, self.shards, stored, self._scale)
        except BaseException:
            self.close()
            raise
        self.size, self.definite = len(whole.norms), self.definition.definite
        self.cost, self.roundoff = 0.0 if name == "linear" else whole.cost, self.geometry.roundoff(whole, whole)
        capacity, terms = affordable(STORE_BYTES, share=0.25) // _VALUE_BYTES, max(1.0, whole.terms)
        self._few = min(FEW_ROWS, capacity / 4 / terms)
        self._inline = min(self._few, INLINE_BYTES / _VALUE_BYTES / terms)
        self._unit, self._store = whole.unit, Store(whole, capacity, partial(_fetch, self.shards, self.geometry))

    def close(self) -> None:
        """Free the rows on the cluster."""
        self.shards.close()

    def block(self, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None:
        if not out.size:
            return
        if max(len(rows), len(columns)) <= self._few:
            points = self._store.get(rows if rows is columns else np.concatenate([rows, columns]))
            count = len(points.norms)
            tiles.block(
                self.geometry, points, np.arange(len(rows)), np.arange(count - len(columns), count), out, threads
            )
            return
        if len(rows) < len(columns):  # K is symmetric, so the shorter side travels
            rows, columns, out = columns, rows, out.T
        finish = partial(Columns, self.geometry, weights=np.empty(0), dtype=out.dtype.type)
        out[:] = self._spread(tasks.block, rows, self._columns(columns, finish))

    def apply(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision, threads: int) -> Vector:
        if not (len(rows) and len(columns)):
            return np.zeros(len(rows))
        finish = partial(_summed if self.cost == 0 else Columns, self.geometry, weights=weights, dtype=dtype)
        if max(len(rows), len(columns)) <= self._few:
            points = self._store.get(rows)  # even if the cluster does the work: the next blocks will be among them
            work = len(rows) * len(columns) * self.cost * (1 if dtype is np.float32 else 2)
            if work / threads <= work / sum(self.shards.workers.values()) + ROUND_WORK:
                return finish(self._store.get(columns)).times(points, np.arange(len(rows)), threads)
        return self._spread(tasks.product, rows, self._columns(columns, finish))

    def diagonal(self, rows: Indices) -> Vector:
        return self._spread(tasks.diagonal, rows, self.geometry)

    def _spread(self, function: Callable[..., Any], rows: Indices, shared: Any) -> Any:
        work, places = self.shards.split(rows)
        return np.concatenate(self.shards.map(function, work, shared))[places]

    def _columns(self, columns: Indices, finish: Callable[[Piece], Columns]) -> Columns | Callable[[], Delayed]:
        if len(columns) <= self._inline:
            return finish(self._store.get(columns))
        work, places = self.shards.split(columns)
        gather = delayed(partial(tasks.gather_columns, finish, places, self._unit))
        self.shards.traffic.sent += 8 * len(columns) + getattr(places, "nbytes", 0)
        return lambda: gather(*self.shards.plan(tasks.fetch, work))

    def _scale(self, geometry: Geometry) -> Outline:
        self.shards.use(geometry)
        norms, sizes, units = zip(*self.shards.map(tasks.describe, self.shards.everywhere()), strict=True)
        found = {unit for unit, size in zip(units, sizes, strict=True) if size}
        unit, starts = found.pop() if len(found) == 1 else 0.0, np.empty(0, np.int64) if geometry.sparse else None
        return Outline(np.empty(0), starts, None, np.concatenate(norms), self.shards.shape[1], unit, sum(sizes))


def _moments(shards: Shards, weights: Vector, shift: float) -> tuple[float, float]:
    if shards.local:
        return moments(shards.X, weights, shift)
    parts, alike = [weights[start:stop] for start, stop in pairwise(shards.bounds)], weights.min() == weights.max()
    work = {shard: (part[:1] if alike else part, shift) for shard, part in enumerate(parts)}
    means, squares = zip(*shards.map(tasks.shard_moments, work, raw=True), strict=True)
    return sum(means), sum(squares)


def _fetch(shards: Shards, geometry: Geometry, rows: Indices) -> Any:
    """Ascending rows, scaled. Those of a local X cost no round."""
    if shards.local:
        return geometry.scale(shards[rows], 1)
    return join(shards.map(tasks.fetch, shards.split(rows)[0]))


def _summed(geometry: Geometry, points: Piece, weights: Vector, dtype: Precision) -> Columns:
    """For the linear kernel, one column that stands for all: their weighted sum."""
    column = geometry.scale(points.combination(np.arange(len(weights)), weights)[None], 1)
    return Columns(geometry, join([column]), np.ones(1), np.float64)
