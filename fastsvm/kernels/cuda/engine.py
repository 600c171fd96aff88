"""The engine for fitting on a GPU, and its counterpart for prediction."""

from typing import Any

import numpy as np

from fastsvm.kernels.cuda.rows import DeviceRows, launch_by_row, program
from fastsvm.kernels.cuda.tiles import Tiles
from fastsvm.kernels.engines import DirectEngine
from fastsvm.kernels.geometry import Geometry
from fastsvm.kernels.points import Points
from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector
from fastsvm.runtime.gpu import Gpu, cupy


class CudaEngine(DirectEngine):
    """A built-in kernel on rows that stay on `gpu`."""

    local = False

    def __init__(self, gpu: Gpu, geometry: Geometry, points: Points, definite: bool) -> None:
        self.gpu, self.geometry, self.rows = gpu, geometry, DeviceRows(gpu, points)
        self.size, self.definite, self.cost = len(points.norms), definite, points.cost
        self.roundoff = geometry.roundoff(points, points)

    def block(self, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None:
        if out.size:
            with self.gpu.working():
                self._tiles(out.dtype.type).block(rows, columns, out)

    def apply(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision, threads: int) -> Vector:
        if not (len(rows) and len(columns)):
            return np.zeros(len(rows))
        with self.gpu.working():
            return self._product(rows, columns, weights, dtype)

    def _product(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision) -> Vector:
        return self._tiles(dtype).apply(rows, columns, weights)

    def _tiles(self, dtype: Any) -> Tiles:
        return Tiles(self.gpu, self.geometry, self.rows, self.rows, dtype)


class LinearCudaEngine(CudaEngine):
    """The linear kernel: the host adds up the few columns, and the GPU multiplies the many rows by that, in float64."""

    def __init__(self, gpu: Gpu, geometry: Geometry, points: Points, definite: bool) -> None:
        super().__init__(gpu, geometry, points, definite)
        self.points, self.cost = points, 0.0

    def _product(self, rows: Indices, columns: Indices, weights: Vector, dtype: Precision) -> Vector:
        z, out, normal = self.rows, cupy.empty(len(rows)), cupy.asarray(self.points.combination(columns, weights))
        layout = z.values[np.float64], z.starts, z.features, z.width, z.stride
        launch_by_row(program(np.float64), "dots", len(rows), *layout, cupy.asarray(rows), len(rows), normal, out)
        return out.get()


class CudaVectors:
    """A model's support vectors on the current GPU."""

    def __init__(self, geometry: Geometry, points: Points) -> None:
        self.gpu, self.geometry = Gpu(), geometry
        self.rows = DeviceRows(self.gpu, points)

    def outputs(self, queries: Points, weights: Any) -> Matrix:
        """K(queries, vectors) @ weights in float64, for a vector or a CSR matrix."""
        rows, columns = np.arange(len(queries.norms)), np.arange(weights.shape[0])
        with self.gpu.working():
            tiles = Tiles(self.gpu, self.geometry, DeviceRows(self.gpu, queries, self.rows), self.rows, np.float64)
            return (tiles.apply if weights.ndim == 1 else tiles.apply_many)(rows, columns, weights)
