from enum import IntEnum

from fastsvm.qp.arrays import Matrix, Vector

class Way(IntEnum):
    ONE_DIVISION = 0
    ONE_MULTIPLICATION = 1
    DIVISION_PER_FEATURE = 2
    PRESCALED = 3

def row_sums(way: Way, X: Matrix, columns: int, widths: Vector, out: Vector) -> None: ...
