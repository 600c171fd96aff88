"""Blocks and products on the GPU, in pieces that fit its memory.

Dense rows with few features go through one fused kernel. Otherwise a tile of sums is stored, by cuBLAS or by the sparse
kernel, and a second kernel finishes it. Columns are cut by their number alone, whatever the rows and the memory.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastsvm.kernels.cuda.rows import THREADS, DeviceRows, launch_by_row, program
from fastsvm.kernels.geometry import Geometry, Term
from fastsvm.qp.arrays import Indices, Precision, Vector
from fastsvm.runtime.gpu import Gpu, cupy, launch

_WIDE = {np.float32: 700, np.float64: 100}  # features from which cuBLAS and a second pass beat the fused kernel
_SCRATCH = 2**28  # bytes for one piece of work, at most
_SLICE = 1e12  # multiplications between two looks for Ctrl-C: some tens of milliseconds
_MOST_ROWS = 2**21  # of a piece, within CUDA's limit on a grid's height
_PARTS = 32  # into which the fused kernel cuts the columns, so that a few rows still fill the GPU
_RUN = 4096  # columns in a stored tile
_PANEL = 2**24  # values in a sparse panel, unless that is fewer than one warp's run of columns


class Tiles:
    """Kernel values between the rows `left` and the columns `right`, in `dtype`. Use it inside `gpu.working()`."""

    def __init__(self, gpu: Gpu, geometry: Geometry, left: DeviceRows, right: DeviceRows, dtype: Precision) -> None:
        self.gpu, self.left, self.right, self.dtype, self.bytes = gpu, left, right, dtype, np.dtype(dtype).itemsize
        if geometry.remote and geometry.sparse:
            raise ValueError(
                "X is sparse and has values thousands of kernel widths from zero, whose distances the GPU cannot "
                "compute precisely. Scale X, or use the CPU"
            )
        term = Term.SQUARE if geometry.remote and dtype is np.float64 else geometry.term
        self.program, self.constants = program(dtype, term, geometry.finish), (float(geometry.coef0), geometry.degree)
        self.fused = left.dense and not (term == Term.PRODUCT and left.width >= _WIDE[dtype])
        self.tile = 512 // self.bytes  # TILE in kernels.cu, and as many as a warp's packs

    def block(self, rows: Indices, columns: Indices, out: Any) -> None:
        """Fill `out`, which is C-ordered."""
        for some in self._slices(len(rows), len(columns), len(columns) * self.bytes):
            target = cupy.empty(out[some].shape, self.dtype)
            self._compute(rows[some], columns, None, target)
            target.get(out=out[some])

    def apply(self, rows: Indices, columns: Indices, weights: Vector) -> Vector:
        """K[rows][:, columns] @ weights"""
        out, factors = np.empty(len(rows)), cupy.asarray(weights)
        for some in self._slices(len(rows), len(columns), 8):
            sums = cupy.zeros(len(out[some]))
            self._compute(rows[some], columns, factors, sums)
            sums.get(out=out[some])
        return out

    def apply_many(self, rows: Indices, columns: Indices, weights: Any) -> Any:
        """`apply` for a CSR matrix of weights, with a column for each output."""
        from cupyx.scipy.sparse import csr_matrix

        out, factors = np.empty((len(rows), weights.shape[1])), csr_matrix(weights.T.tocsr())
        for some in self._slices(len(rows), len(columns), 20 * (len(columns) + weights.shape[1])):
            values = cupy.empty((len(out[some]), len(columns)), self.dtype)
            self._compute(rows[some], columns, None, values)
            out[some] = (factors @ values.T.astype(np.float64, copy=False)).T.get()
        return out

    def _slices(self, height: int, length: int, bytes_per_row: int) -> Iterator[slice]:
        """Runs of rows whose scratch space is affordable."""
        stored = min(length, _RUN) + self.left.stride * self.left.dense
        each = 8 + bytes_per_row + (8 * _PARTS if self.fused else stored * self.bytes)
        features = self.left.stride if self.left.dense else 256
        step = min(self.gpu.affordable(min(height * each, _SCRATCH), share=0.25) // each, _MOST_ROWS)
        step = max(1, min(step, max(4096, int(_SLICE / length / (16 + features)))))
        return (slice(start, start + step) for start in range(0, height, step))

    def _compute(self, rows: Indices, columns: Indices, weights: Any, out: Any) -> None:
        """Fill the block `out` or, with weights, add the products to the vector `out`."""
        both = cupy.asarray(np.concatenate([rows, columns]))
        chosen, met = both[: len(rows)], both[len(rows) :]
        if self.fused:
            return self._fuse(chosen, met, weights, out)
        sums: Callable[[Any, Indices, Any], Any] = self._dense_sums if self.left.dense else self._sparse_sums
        run = _RUN if self.left.dense else self._panel_run(columns)
        for start in range(0, len(columns), run):
            some = slice(start, start + run)
            tile = sums(chosen, columns[some], met[some])
            sides = self.left.norms, chosen, len(rows), self.right.norms.take(met[some]), tile.shape[1]
            results = (None, None, out[:, start:]) if weights is None else (weights[some], out, None)
            launch_by_row(self.program, "finish_tile", len(rows), tile, *sides, *self.constants, *results, len(columns))
            del tile  # before the next one is made

    def _fuse(self, rows: Any, columns: Any, weights: Any, out: Any) -> None:
        height, length, left, right = len(rows), len(columns), self.left, self.right
        span = self.tile * (1 if weights is None else -(-length // (self.tile * _PARTS)))
        grid = -(-length // span), -(-height // self.tile)
        parts = None if weights is None else cupy.empty((height, grid[0]))
        sides = left.values[self.dtype], left.norms, rows, height
        others = right.values[self.dtype], right.norms, columns, length
        results = weights, parts, out if weights is None else None
        launch(self.program, "fused", grid, THREADS, *sides, *others, left.stride, span, *self.constants, *results)
        if weights is not None:
            launch_by_row(self.program, "add_up", height, parts, height, grid[0], out)

    def _dense_sums(self, rows: Any, _: Indices, columns: Any) -> Any:
        from cupy.cublas import gemm  # unlike the @ operator, it cannot be switched to TF32

        left, right = self.left.values[self.dtype].take(rows, 0), self.right.values[self.dtype].take(columns, 0)
        return gemm("N", "T", left, right, cupy.empty((len(rows), len(columns)), self.dtype))

    def _panel_run(self, columns: Indices) -> int:
        """How many columns go into one panel. It has a line for each feature that they use."""
        terms = max(1.0, self.right.lengths[columns].mean())
        run = max(_PANEL / self.right.width, (_PANEL / terms) ** 0.5)
        return min(_RUN, max(1, int(run / self.tile)) * self.tile)

    def _sparse_sums(self, rows: Any, on_host: Indices, columns: Any) -> Any:
        left, right, height, length = self.left, self.right, len(rows), len(columns)
        slots, across = cupy.zeros(right.width + 1, np.int32), -(-length // self.tile)
        panel = cupy.zeros((1 + min(right.width, right.lengths[on_host].sum()), across * self.tile), self.dtype)
        packed, lines = (right.starts, right.features, columns, length, slots), (panel, panel.shape[1])
        launch_by_row(self.program, "claim_lines", length, *packed, right.width)
        launch_by_row(self.program, "scatter", length, right.values[self.dtype], *packed, *lines)
        tile = cupy.empty((height, length), self.dtype)
        streamed = left.values[self.dtype], left.starts, left.features, rows, height
        launch_by_row(self.program, "sparse_sums", height, *streamed, slots, *lines, length, tile, across=across)
        return tile
