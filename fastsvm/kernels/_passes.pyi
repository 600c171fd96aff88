from typing import Any

from numpy.typing import NDArray

from fastsvm.qp.arrays import Indices, Matrix, Vector

_Array = NDArray[Any]

def survey_csr(starts: _Array, features: _Array, rows: int, width: int, stored: int) -> tuple[bool, bool]: ...
def count_nonzero(X: _Array, centre: Vector, factors: Vector, threads: int) -> _Array: ...
def scale_sparse(
    X: _Array, centre: Vector, factors: Vector, starts: _Array, values: Matrix, features: _Array, threads: int
) -> None: ...
def scale_dense(X: _Array, centre: Vector, factors: Vector, values: Matrix, threads: int) -> None: ...
def norms(values: Matrix, starts: _Array | None, count: int, width: int, absolute: bool, threads: int) -> Vector: ...
def linear_apply(
    values: Matrix,
    starts: _Array | None,
    features: _Array | None,
    width: int,
    rows: Indices,
    columns: Indices,
    weights: Vector,
    threads: int,
) -> Vector: ...
def gather_block(matrix: Matrix, lines: Indices, places: Indices, out: Matrix, threads: int) -> None: ...
def gather_apply(matrix: Matrix, lines: Indices, places: Indices, weights: Vector, threads: int) -> Vector: ...
def apply_each(
    matrix: Matrix, rows: Indices, row_edges: Indices, columns: Indices, column_edges: Indices, weights: Vector
) -> Vector: ...
