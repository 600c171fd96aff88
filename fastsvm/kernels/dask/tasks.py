"""What runs on the workers. The client uses the same functions on the rows that it has fetched."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import scipy.sparse as sp
from dask.sizeof import sizeof
from distributed import Reschedule, get_worker
from numpy.typing import NDArray

from fastsvm.kernels.dask.pieces import Piece, join, take
from fastsvm.kernels.data import as_rows
from fastsvm.kernels.definition import moments
from fastsvm.kernels.engines import TileEngine, tiles
from fastsvm.kernels.geometry import Geometry
from fastsvm.kernels.points import Points
from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector

_SLICE_WORK = 2e10  # multiplications per thread between two looks at whether the task is still wanted

Chosen = NDArray[np.uint8] | NDArray[np.uint32]  # ascending rows of a shard: one bit for each row, or their numbers


@dataclass(frozen=True, eq=False)
class Columns:
    """The right side of a product, or of a block if there are no weights."""

    geometry: Geometry
    points: Points
    weights: Vector
    dtype: Precision

    def times(self, points: Points, rows: Indices, threads: int) -> Vector:
        """K(rows of `points`, these columns) @ weights"""
        columns = np.arange(len(self.weights))
        return tiles.apply(self.geometry, points, rows, self.points, columns, self.weights, self.dtype, threads)


@sizeof.register(Points)
def _points_size(points: Points) -> int:
    return sum(
        array.nbytes for array in (points.exact, points.starts, points.features, points.norms) if array is not None
    )


@sizeof.register(Columns)
def _columns_size(columns: Columns) -> int:
    return _points_size(columns.points) + columns.weights.nbytes


def encode(rows: Indices) -> Chosen:
    """The shorter of the two forms."""
    if 32 * len(rows) <= rows[-1]:
        return rows.astype(np.uint32)
    mask = np.zeros(rows[-1] + 1, bool)
    mask[rows] = True
    return np.packbits(mask)


def _decode(chosen: Any) -> Indices:
    return np.flatnonzero(np.unpackbits(chosen)) if chosen.dtype == np.uint8 else chosen.astype(np.intp)


def for_each(
    function: Callable[..., Any],
    own: Mapping[int, tuple[Any, ...]],
    given: tuple[Any, ...],
    shards: Any,
    *computed: Any,
) -> dict[int, Any]:
    """A worker's part of a round."""
    return {key: function(shard, *own[key], *given, *computed) for key, shard in zip(own, shards, strict=True)}


def in_order(parts: Iterable[Mapping[int, Any]]) -> list[Any]:
    """The results of `for_each` on all workers, by shard."""
    merged = {shard: result for part in parts for shard, result in part.items()}
    return [merged[shard] for shard in sorted(merged)]


def cut(block: Any, start: int, stop: int) -> Any:
    """Rows of one chunk of a Dask array."""
    return (block.tocsr() if sp.issparse(block) else block)[start:stop]


def assemble(shape: tuple[int, int], grid: list[list[Any]]) -> Any:
    """A shard from pieces of chunks."""
    lines = [stack([as_rows(block) for block in line if block.shape[1]], across=True) for line in grid]
    if (rows := as_rows(stack(lines))).shape != shape:
        raise ValueError("The chunks of X do not have the sizes that the Dask array declares")
    return rows


def stack(blocks: list[Any], across: bool = False) -> Any:
    """Dense or sparse blocks, one below the other or side by side."""
    if not any(map(sp.issparse, blocks)):
        return np.concatenate(blocks, axis=int(across))
    return (sp.hstack if across else sp.vstack)([sp.csr_array(block) for block in blocks], format="csr")


def stored_values(rows: Any) -> int | None:
    """How many values sparse rows hold."""
    return rows.nnz if sp.issparse(rows) else None


def shard_moments(rows: Any, weights: Vector, shift: float) -> tuple[float, float]:
    """A shard's share of `moments`. One weight stands for all."""
    return moments(rows, np.broadcast_to(weights, rows.shape[0]), shift)


def take_raw(rows: Any, chosen: Chosen) -> Any:
    """Some rows as they were given."""
    return rows[_decode(chosen)]


def scale(geometry: Geometry, rows: Any) -> Points:
    """A shard's `Points`. Each shard is a task of its own, so it takes one thread."""
    return geometry.scale(rows, 1)


def describe(points: Points) -> tuple[Vector, int, float]:
    """What the client needs to know about a shard."""
    return points.norms, len(points.exact), points.unit


def fetch(points: Points, chosen: Chosen) -> Piece:
    """Some scaled rows."""
    return take(points, _decode(chosen))


def gather_columns(finish: Callable[[Piece], Columns], places: Any, unit: float, *parts: Any) -> Columns:
    """Columns from the results of `fetch`, without a detour through the client."""
    points = join(in_order(parts), unit)
    return finish(take(points, np.arange(len(points.norms))[places], unit))


def product(points: Points, chosen: Chosen, columns: Columns) -> Vector:
    """A shard's rows of `apply`."""
    slices = _slices(_decode(chosen), len(columns.weights) * points.cost)
    return np.concatenate([columns.times(points, rows, _threads()) for rows in slices])


def block(points: Points, chosen: Chosen, columns: Columns) -> Matrix:
    """A shard's rows of `block`."""
    rows, count = fetch(points, chosen), len(columns.points.norms)
    both, out = join([columns.points, rows], columns.points.unit), np.empty((len(rows.norms), count), columns.dtype)
    tiles.block(columns.geometry, both, count + np.arange(len(out)), np.arange(count), out, _threads())
    return out


def diagonal(points: Points, chosen: Chosen, geometry: Geometry) -> Vector:
    """A shard's rows of `diagonal`."""
    return TileEngine(geometry, points, True).diagonal(_decode(chosen))


def _threads() -> int:
    """All of the worker's, since a round gives it one task. Dask sets OMP_NUM_THREADS=1 for tasks that share it."""
    forked = dask.config.get("distributed.worker.multiprocessing-method") == "fork"  # OpenMP would hang
    return 1 if forked else get_worker().state.nthreads


def _slices(rows: Indices, work_per_row: float) -> Iterator[Indices]:
    """Runs of `rows`, until the task is cancelled: Dask cannot stop one that is running."""
    worker, step = get_worker(), 64 * _threads() * (1 + int(_SLICE_WORK / 64 / work_per_row))
    task = worker.state.tasks[worker.get_current_task()]
    for start in range(0, len(rows), step):
        if task.state == "cancelled":
            raise Reschedule  # ends it without an error, in case the scheduler has come to want it again
        yield rows[start : start + step]
