from fastsvm.qp.arrays import Indices, Matrix, Vector
from fastsvm.qp.batch import Batch

def run(
    matrix: Matrix, f: Vector, beta: Vector, low: Vector, high: Vector, split: int, tol: float, limit: int
) -> tuple[int, float]: ...
def run_batch(
    matrix: Matrix, batch: Batch, f: Vector, beta: Vector, tol: Vector, sweeps: float, threads: int
) -> Indices: ...
