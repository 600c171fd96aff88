"""Scaled rows in the GPU's memory, and the launching of kernels.cu on them."""

from typing import Any

import numpy as np

from fastsvm.kernels.geometry import Finish, Term
from fastsvm.kernels.points import Points
from fastsvm.qp.arrays import Precision
from fastsvm.runtime.gpu import Gpu, cupy, launch

THREADS, SLAB = 256, 8  # as in kernels.cu
_SPARSE_COST = 12  # a stored value of a sparse row costs the GPU about as much as this many dense features


def program(dtype: Precision, term: Term = Term.PRODUCT, finish: Finish = Finish.EXPONENTIAL) -> tuple[Any, ...]:
    """The build of kernels.cu for a precision and a kernel."""
    macros = ("REAL", "float" if dtype is np.float32 else "double"), ("TERM", int(term)), ("FINISH", int(finish))
    return __package__, "kernels.cu", macros


def launch_by_row(build: tuple[Any, ...], name: str, rows: int, *arguments: Any, across: int = 1) -> None:
    """Start a kernel that gives a warp to each of so many rows."""
    launch(build, name, (-(-rows * 32 // THREADS), across), THREADS, *arguments)


class DeviceRows:
    """`Points` in both precisions. Dense rows are padded with zeros to `stride` features; sparse ones are CSR.

    Sparse rows become dense where that is faster and there is room, or where those that they will meet, `like`, are.
    """

    def __init__(self, gpu: Gpu, points: Points, like: "DeviceRows | None" = None) -> None:
        count, self.width, self.stride = len(points.norms), points.width, -(-points.width // SLAB) * SLAB
        self.starts = self.features = None
        with gpu.working():
            self.norms, exact = cupy.asarray(points.norms), cupy.asarray(points.exact).astype(np.float64, copy=False)
            if points.starts is None:
                exact = exact.reshape(count, self.width)
                exact = cupy.pad(exact, ((0, 0), (0, self.stride - self.width))) if self.stride > self.width else exact
            else:
                self.lengths = np.diff(points.starts)
                self.starts, self.features = cupy.asarray(points.starts), cupy.asarray(points.features)
                needed = 12 * count * self.stride
                pays = self.width <= _SPARSE_COST * points.terms and gpu.affordable(needed, share=0.5) == needed
                if pays if like is None else like.dense:
                    exact = self._made_dense(exact, count)
            self.values = {np.float64: exact, np.float32: exact.astype(np.float32)}
            cupy.cuda.get_current_stream().synchronize()  # other threads have other streams

    @property
    def dense(self) -> bool:
        return self.starts is None

    def _made_dense(self, values: Any, count: int) -> Any:
        out, sparse = cupy.zeros((count, self.stride)), (values, self.starts, self.features)
        launch_by_row(program(np.float64), "scatter", count, *sparse, cupy.arange(count), count, None, out, self.stride)
        self.starts = self.features = None
        return out
