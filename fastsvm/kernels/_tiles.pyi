from typing import Any

from fastsvm.kernels.geometry import Geometry
from fastsvm.kernels.points import Points
from fastsvm.qp.arrays import Indices, Matrix, Precision, Vector

def block(geometry: Geometry, points: Points, rows: Indices, columns: Indices, out: Matrix, threads: int) -> None: ...
def apply(
    geometry: Geometry,
    row_points: Points,
    rows: Indices,
    column_points: Points,
    columns: Indices,
    weights: Any,
    dtype: Precision,
    threads: int,
) -> Vector: ...
