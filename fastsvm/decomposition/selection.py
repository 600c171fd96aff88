"""The KKT working-set selector, for those who write their own loop."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fastsvm.decomposition import _select
from fastsvm.qp.arrays import Indices
from fastsvm.qp.problem import checked_indices
from fastsvm.runtime import thread_count


def select_working_set(
    f: ArrayLike,
    beta: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    size: int,
    *,
    keep: ArrayLike = (),
    n_jobs: int | None = None,
) -> tuple[Indices, float]:
    """Choose the variables of one group that violate the KKT conditions most.

    Half are those with the largest f that can rise, and half those with the smallest f that can fall. Ties go
    to the lower index, so the result does not depend on `n_jobs`.

    Parameters
    ----------
    f
        The negative gradient, p − (K + D)β.
    beta, low, high
        The current point and its bounds. A bound may be one number for all.
    size
        How many to choose, at least 2. There are fewer only if fewer can move.
    keep
        Indices to include in any case, such as the last step's free variables; at most `size` − 2 of them.

    Returns
    -------
    indices
        The working set, in increasing order.
    gap
        max{f : β < high} − min{f : β > low}, or 0 if that is negative. The point is optimal when it is 0.
    """
    f, beta = np.ascontiguousarray(f, np.float64), np.ascontiguousarray(beta, np.float64)
    if f.ndim != 1 or beta.shape != f.shape or any(np.shape(bound) not in ((), f.shape) for bound in (low, high)):
        raise ValueError("f, beta, low and high must be vectors of one length")
    low, high = np.full(f.shape, low, np.float64), np.full(f.shape, high, np.float64)
    if not (np.isfinite(f).all() and np.isfinite(beta).all() and (low <= high).all()):
        raise ValueError("f and beta must be finite, and low <= high")
    if not isinstance(size, Integral) or size < 2:
        raise ValueError(f"size must be an integer of at least 2, not {size!r}")
    keep = np.unique(checked_indices(keep, len(f), "keep"))
    if len(keep) > size - 2:
        raise ValueError(f"keep has {len(keep)} indices, which leaves no room for a violating pair among {size}")
    state, threads = _select.states(beta, low, high), thread_count(n_jobs)
    top, bottom = _select.extremes(f, state, threads)
    return _select.select(f, state, min(int(size), len(f)), keep, threads), max(0.0, top - bottom)
