"""Scaled rows away from their shards: taking some, joining them, and keeping them on the client."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsvm.kernels.points import Points
from fastsvm.qp.arrays import Indices


@dataclass(frozen=True, eq=False)
class Piece(Points):
    """Some rows of a data set, with the `unit` of all of it. Their own could send them through a different loop."""

    common_unit: float

    @property
    def unit(self) -> float:
        return self.common_unit


@dataclass(frozen=True, eq=False)
class Outline(Piece):
    """A whole data set without its values: enough for its `cost` and for `Geometry.roundoff`."""

    stored: int

    @property
    def terms(self) -> float:
        return self.stored / len(self.norms)


def take(points: Points, rows: Indices, unit: float = 0.0) -> Piece:
    """A copy of some rows."""
    if points.starts is None or points.features is None:
        values = points.exact.reshape(-1, points.width)[rows].ravel()
        return Piece(values, None, None, points.norms[rows], points.width, unit)
    first = points.starts[rows]
    lengths = points.starts[rows + 1] - first
    starts = _starts(lengths)
    places = (first - starts[:-1]).repeat(lengths) + np.arange(starts[-1])
    return Piece(points.exact[places], starts, points.features[places], points.norms[rows], points.width, unit)


def join(parts: Sequence[Any], unit: float = 0.0) -> Piece:
    """The rows of several `Points`, in turn."""
    values, norms = np.concatenate([part.exact for part in parts]), np.concatenate([part.norms for part in parts])
    if parts[0].starts is None:
        return Piece(values, None, None, norms, parts[0].width, unit)
    starts = _starts(np.concatenate([np.diff(part.starts) for part in parts]))
    return Piece(values, starts, np.concatenate([part.features for part in parts]), norms, parts[0].width, unit)


def _starts(lengths: Any) -> Any:
    return np.concatenate([[0], lengths.cumsum()]).astype(np.int64)


class Store:
    """The rows that the client has fetched, up to `capacity` values. When it is full it starts afresh."""

    def __init__(self, whole: Outline, capacity: int, fetch: Callable[[Indices], Piece]) -> None:
        self._unit, self._fetch, self._capacity = whole.unit, fetch, min(capacity, whole.stored)
        self._slots = np.full(len(whole.norms), -1, np.intp)
        self._rows = self._values = 0
        self._kept: Any = None
        self._lock = threading.Lock()  # class pairs may be fitted side by side

    def get(self, rows: Indices) -> Piece:
        """A copy of `rows`, of which there is at least one."""
        with self._lock:
            missing = np.unique(rows[self._slots[rows] < 0])
            if len(missing) and not self._add(missing, self._fetch(missing)):
                self._slots[:], self._rows, self._values = -1, 0, 0
                distinct, places = np.unique(rows, return_inverse=True)
                self._add(distinct, fetched := self._fetch(distinct))
                return take(fetched, places, self._unit)
            return take(self._kept, self._slots[rows], self._unit)

    def _add(self, rows: Indices, new: Piece) -> bool:
        """Append `rows` if there is room."""
        count, values = self._rows + len(rows), self._values + len(new.exact)
        if values > self._capacity:
            return False
        if self._kept is None:  # untouched pages take no memory
            size, sparse = len(self._slots), new.starts is not None
            starts = np.zeros(size + 1, np.int64) if sparse else None
            features = np.empty(self._capacity, np.int32) if sparse else None
            self._kept = Points(np.empty(self._capacity, new.exact.dtype), starts, features, np.empty(size), new.width)
        kept = self._kept
        kept.exact[self._values : values], kept.norms[self._rows : count] = new.exact, new.norms
        if new.starts is not None:
            kept.features[self._values : values] = new.features
            kept.starts[self._rows : count + 1] = self._values + new.starts
        self._slots[rows] = np.arange(self._rows, count)
        self._rows, self._values = count, values
        return True
