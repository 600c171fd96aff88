"""SMO's steps on a block that is on the GPU: `_smo.run` for a CuPy matrix."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastsvm.qp import _box
from fastsvm.qp.arrays import Vector, group_edges
from fastsvm.runtime.gpu import cupy, launch

_THREADS = 256


def run(
    matrix: Any, f: Vector, beta: Vector, low: Vector, high: Vector, split: int, tol: float, limit: int
) -> tuple[int, float]:
    """Take up to `limit` steps, updating `f` and `beta` in place. Return the steps taken and the gap."""
    size, edges = len(f), group_edges(split, len(f))
    for offset, (begin, end) in zip(_box.survey(f, beta, low, high, edges)[1], pairwise(edges), strict=True):
        f[begin:end] -= offset  # it changes no step, and would cost float32 precision
    each = 1 << (-(-size // _THREADS) - 1).bit_length()
    macros = ("THREADS", _THREADS), ("EACH", each), ("GROUPS", len(edges) - 1)
    vectors = cupy.asarray(np.concatenate([f, beta, low, high, [0.0]]))
    launch((__package__, "_smo.cu", macros), "steps", (1,), _THREADS, matrix, vectors, size, split, float(tol), limit)
    found = vectors.get()
    f[:], beta[:] = found[:size], found[size : 2 * size]
    return int(found[-1]), float(_box.survey(f, beta, low, high, edges)[0].max())
