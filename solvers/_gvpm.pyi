from fastsvm.qp import Subproblem
from fastsvm.qp.arrays import Matrix, Vector

def project(z: Vector, low: Vector, high: Vector, total: float) -> Vector: ...

class Descent:
    beta: Vector
    gap: float
    iterations: int
    def __init__(self, sub: Subproblem, min_on_rule: int, max_on_rule: int) -> None: ...
    def advance(self, matrix: Matrix, tol: float, limit: int) -> bool: ...
