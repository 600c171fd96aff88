"""The rows of X on a cluster: where each shard lives, rounds of tasks on them, and recovery from a lost worker."""

import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from distributed import Client, Future

from fastsvm.kernels.dask import tasks
from fastsvm.kernels.data import as_rows, is_dask_array, require_table, with_known_shape
from fastsvm.kernels.geometry import Geometry
from fastsvm.qp.arrays import Indices

_PER_WORKER = 4  # shards, so that they can be dealt again fairly when workers come or go
_SHARD_BYTES = 2**28
_LOOK_EVERY = 1.0  # seconds between two looks at which workers there are
_ATTEMPTS = 10  # at one round

logger = logging.getLogger("fastsvm.dask")
Work = Mapping[int, tuple[Any, ...]]  # for some shards, the arguments of their own


@dataclass(slots=True)
class Traffic:
    """Rounds, and the bytes of data that the client has sent and received in them. Dask's own messages come on top."""

    rounds: int = 0
    sent: int = 0
    received: int = 0


class Shards:
    """X in runs of rows, as given (`raw`) and as `Points` (`scaled`). Indexing it fetches rows as they were given.

    Dask recomputes the lost shards of a Dask array from its graph. Those of a local X are sent again.
    """

    def __init__(self, X: Any) -> None:
        self.client = _current_client()
        self.workers: dict[str, int] = self.client.nthreads()
        if not self.workers:
            raise RuntimeError("The Dask cluster has no workers yet. Scale it up, then call client.wait_for_workers(n)")
        self.local = not is_dask_array(X)
        self.X = as_rows(X) if self.local else with_known_shape(X)
        require_table(self.X)
        if self.X.shape[0] == 0:
            raise ValueError("X has no rows")
        self.shape: tuple[int, int] = self.X.shape
        count = min(self.shape[0], max(_PER_WORKER * len(self.workers), _bytes(self.X) // _SHARD_BYTES))
        self.bounds = np.arange(count + 1) * self.shape[0] // count
        self.owners = deal([""] * count, self.workers)
        self.raw: dict[int, Future] = {}
        self.scaled: dict[int, Future] = {}
        self._spent: list[Future] = []
        self.geometry: Geometry | None = None
        self.traffic, self.closed = Traffic(), False
        self._looked, self._lock = monotonic(), threading.Lock()

    def __getitem__(self, rows: Any) -> Any:
        if self.local:
            return self.X[rows]
        work, places = self.split(np.arange(self.shape[0])[rows])
        return tasks.stack(self.map(tasks.take_raw, work or {0: (np.empty(0, np.uint32),)}, raw=True))[places]

    def everywhere(self) -> Work:
        """Work for every shard, without arguments."""
        return dict.fromkeys(range(len(self.owners)), ())

    def split(self, rows: Indices) -> tuple[Work, Any]:
        """Each shard's share of the distinct `rows`, and the index that puts their results in the order of `rows`."""
        places: Any = slice(None)
        if (rows[1:] <= rows[:-1]).any():
            rows, places = np.unique(rows, return_inverse=True)
        parts = zip(np.split(rows, rows.searchsorted(self.bounds[1:-1])), self.bounds, strict=False)
        return {shard: (tasks.encode(part - start),) for shard, (part, start) in enumerate(parts) if len(part)}, places

    def use(self, geometry: Geometry) -> None:
        """From now on, `scaled` is in this geometry."""
        self.geometry, self.scaled = geometry, {}

    def map(self, function: Callable[..., Any], work: Work, shared: Any = None, *, raw: bool = False) -> list[Any]:
        """One round: `function(shard, *its own arguments, shared)` for each shard of `work`, in the shards' order.

        `shared` is left out if it is None. If it is callable, it makes the task that computes it on the cluster.
        """

        def graph() -> list[Delayed]:
            return self.plan(function, work, shared() if callable(shared) else shared, raw=raw)

        results = tasks.in_order(self.run(graph))
        self.traffic.sent += 0 if shared is None or callable(shared) else sizeof(shared)
        return results

    def plan(self, function: Callable[..., Any], work: Work, shared: Any = None, *, raw: bool = False) -> list[Delayed]:
        """The tasks of `map`, one for each worker."""
        futures, planned = self.raw if raw else self.scaled, []
        # Data goes in a partial, which Dask does not search for collections.
        given, computed = ((), (shared,)) if isinstance(shared, Delayed) else (() if shared is None else (shared,), ())
        for owner in dict.fromkeys(self.owners[shard] for shard in work):
            own = {shard: work[shard] for shard in work if self.owners[shard] == owner}
            self.traffic.sent += sum(getattr(argument, "nbytes", 0) for each in own.values() for argument in each)
            call = partial(tasks.for_each, function, own, given)
            planned.append(_task(function.__name__, owner, call, [futures[shard] for shard in own], *computed))
        return planned

    def run(self, graph: Callable[[], list[Delayed]]) -> list[Any]:
        """The results of the tasks that `graph` plans, once it has had all the shards that it needs."""
        for attempt in range(_ATTEMPTS):
            futures: list[Future] = []
            try:
                with self._lock:
                    self._make_ready(after_loss=attempt > 0)
                    futures = self.client.compute(graph(), optimize_graph=False)
                    self.traffic.rounds += 1
                    self._spent = []
                results = self.client.gather(futures)
            except (CancelledError, OSError) as error:
                # An OSError that a task raised, as from a missing file, is not the cluster's.
                if isinstance(error, OSError) and any(future.status == "error" for future in futures):
                    raise
                failure = error
            else:
                self.traffic.received += sum(map(sizeof, results))
                # Released with the next round: a message of their own would hold that up for a batching interval.
                self._spent, futures = futures, []
                return results
            finally:
                for future in futures:
                    future.release()  # which cancels it, after Ctrl-C
        raise RuntimeError(
            "The Dask cluster keeps losing the rows of X. Data that was scattered to it cannot be recomputed when a "
            "worker dies; build X from files, or look in the workers' logs for why they die"
        ) from failure

    def close(self) -> None:
        """Free the shards now, whatever still refers to this object."""
        if not self.closed:
            self.closed = True
            for future in (*self._spent, *self.scaled.values(), *self.raw.values()):
                future.release()
            logger.info("%s", self.traffic)

    def _make_ready(self, after_loss: bool) -> None:
        if self.closed or self.client.status == "closed":
            raise RuntimeError("The kernel matrix or its Dask client has been closed, so its rows are gone")
        if after_loss or monotonic() - self._looked > _LOOK_EVERY:
            while not (workers := self.client.nthreads()):
                self.client.wait_for_workers(1)
            self.workers, self.owners, self._looked = workers, deal(self.owners, workers), monotonic()
        if after_loss:  # the scheduler cancels what it cannot recompute
            self.raw = {shard: future for shard, future in self.raw.items() if not future.cancelled()}
            self.scaled = {shard: future for shard, future in self.scaled.items() if not future.cancelled()}
        if missing := [shard for shard in self.everywhere() if shard not in self.raw]:
            (self._send if self.local else self._load)(missing)
        if self.geometry is not None and (missing := [shard for shard in self.raw if shard not in self.scaled]):
            scale = partial(tasks.scale, self.geometry)
            planned = [_task("scale", self.owners[shard], scale, self.raw[shard]) for shard in missing]
            self.scaled |= zip(missing, self.client.compute(planned, optimize_graph=False), strict=True)

    def _send(self, shards: list[int]) -> None:
        for shard in shards:
            rows = self.X[self.bounds[shard] : self.bounds[shard + 1]]
            try:
                (self.raw[shard],) = self.client.scatter([rows], workers=[self.owners[shard]], hash=False)
            except KeyError as error:  # how the scheduler says that it no longer knows the worker
                raise ConnectionError(f"worker {self.owners[shard]} has gone") from error
            self.traffic.sent += _bytes(rows)

    def _load(self, shards: list[int]) -> None:
        blocks, edges, planned = self.X.to_delayed(), np.cumsum((0, *self.X.chunks[0])), []
        for shard in shards:
            start, stop = self.bounds[shard : shard + 2]
            grid = [
                [delayed(tasks.cut)(block, max(0, start - edges[line]), stop - edges[line]) for block in blocks[line]]
                for line in np.flatnonzero(np.maximum(edges[:-1], start) < np.minimum(edges[1:], stop))
            ]
            assemble = partial(tasks.assemble, (int(stop - start), self.shape[1]))
            planned.append(_task("rows", self.owners[shard], assemble, grid))
        self.raw |= zip(shards, self.client.compute(planned, optimize_graph=False), strict=True)


def deal(owners: list[str], threads: Mapping[str, int]) -> list[str]:
    """An owner for each shard, in proportion to the workers' threads. Shards stay where they are if they can."""
    room, dealt = dict.fromkeys(sorted(threads), 0), []
    for _ in owners:
        room[min(room, key=lambda worker: (room[worker] + 1) / threads[worker])] += 1
    for owner in owners:
        dealt.append(owner if room.get(owner, 0) > 0 else "")
        room[owner] = room.get(owner, 0) - 1
    for shard, owner in enumerate(dealt):
        if not owner:  # in turn, so that rows which are sorted by class are spread too
            dealt[shard] = max(room, key=room.__getitem__)
            room[dealt[shard]] -= 1
    return dealt


def _task(name: str, owner: str, function: Callable[..., Any], *arguments: Any) -> Delayed:
    with dask.annotate(workers=[owner], allow_other_workers=True):
        return delayed(function)(*arguments, dask_key_name=f"fastsvm_{name}-{uuid4().hex}")


def _bytes(X: Any) -> int:
    """The size of X. A Dask array of sparse chunks does not know its own."""
    if is_dask_array(X) and sp.issparse(X._meta):
        return 0
    return X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes


def _current_client() -> Client:
    try:
        return Client.current()
    except ValueError:
        raise RuntimeError(
            "engine='dask' needs a Dask client, and there is none. Start one first: "
            "`from distributed import Client; client = Client()`, or Client(address) for a running cluster"
        ) from None
