"""How many threads a call may use, and who holds BLAS's.

OpenBLAS has one limit for the whole process, so overlapping calls share one hold on it: the first in sets
one thread and the last out restores the caller's setting. OpenMP's own setting is never changed; each
parallel loop is told its thread count.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before threadpoolctl looks for libraries)
from joblib import cpu_count
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from fastsvm._openmp import openmp_limit


@cache
def blas_libraries() -> list[LibController]:
    """The loaded BLAS libraries, but for those on OpenMP, which already run serially inside a parallel loop."""
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in found if getattr(library, "threading_layer", None) != "openmp"]


def _set_blas(counts: list[int]) -> None:
    """threadpoolctl ignores all threads but the last one that set a limit, so that claim is dropped on both sides."""
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in zip(blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


class _Process:
    """The calls now running, and the BLAS settings to restore after them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers: list[int] = []
        self.saved: list[int] = []
        self.forked = False

    def after_fork(self) -> None:
        """OpenMP's threads do not survive a fork: a child that waited for them would hang."""
        self.lock = threading.Lock()
        self.callers = [caller for caller in self.callers if caller == threading.get_ident()]
        self.forked = True
        self.release()

    def release(self) -> None:
        """Give BLAS its threads back if no call is left."""
        if self.saved and not self.callers:
            _set_blas(self.saved)
            self.saved = []


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.after_fork)

_cores = cache(cpu_count)  # honours affinity and a container's quota, at the price of reading files


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for: None and -1 are all that the process may use, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}")
    ceiling = openmp_limit()
    if _process.forked or ceiling == 0:
        return 1
    if "OMP_NUM_THREADS" not in os.environ:
        ceiling = min(ceiling, _cores())
    if n_jobs is None:
        return ceiling
    return min(int(n_jobs), ceiling) if n_jobs > 0 else max(1, ceiling + 1 + int(n_jobs))


@contextmanager
def claim_threads(n_jobs: int | None) -> Iterator[int]:
    """Hold BLAS to one thread, and yield this call's share of the cores among the Python threads that compute."""
    wanted, me = thread_count(n_jobs), threading.get_ident()
    with _process.lock:
        _process.callers.append(me)
    try:
        with _process.lock:
            if not _process.saved:
                _process.saved = [library.num_threads for library in blas_libraries()]
                _set_blas([1] * len(_process.saved))
            sharing = len(set(_process.callers))
        yield wanted if sharing == 1 else min(wanted, max(1, thread_count(None) // sharing))
    finally:
        with _process.lock:
            _process.callers.remove(me)
            _process.release()


@contextmanager
def threaded_blas(threads: int) -> Iterator[None]:
    """Inside a fit, lend BLAS `threads` threads, within the caller's own limit, unless other fits are running."""
    lent = False
    try:
        with _process.lock:
            lent = threads > 1 and set(_process.callers) == {threading.get_ident()}
            if lent:
                _set_blas([min(threads, limit) for limit in _process.saved])
        yield
    finally:
        if lent:
            with _process.lock:
                _set_blas([1] * len(_process.saved))
