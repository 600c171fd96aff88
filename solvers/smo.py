"""Sequential minimal optimisation with second-order pair selection.

Each step takes the variable with the largest f that can rise, and the partner against which an exact line
search gains most. R.-E. Fan, P.-H. Chen and C.-J. Lin, "Working Set Selection Using Second Order Information
for Training Support Vector Machines", JMLR 6, 2005.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastsvm.qp import SolverResult, SolverTraits, Subproblem
from fastsvm.qp.arrays import Indices, Matrix, Vector
from fastsvm.qp.batch import Batch
from fastsvm.runtime import load_variant

_steps = load_variant("fastsvm.solvers._smo")
_SLICE = 30_000_000  # matrix entries read between two looks at `sub.stop`: some tens of milliseconds


@dataclass(frozen=True)
class SMO:
    """SMO on a block.

    Parameters
    ----------
    sweeps
        The most steps in one call, per variable of the block.
    """

    sweeps: float = 100

    name: ClassVar[str] = "smo"
    traits: ClassVar[SolverTraits] = SolverTraits(512, 3072, np.float32, two_groups=True)

    def __post_init__(self) -> None:
        if not 0 < self.sweeps < np.inf:
            raise ValueError(f"sweeps must be a positive number, not {self.sweeps!r}")

    def __call__(self, sub: Subproblem, tol: float) -> SolverResult:
        beta, f = sub.beta.copy(), sub.f.copy()
        budget, done = max(1, int(self.sweeps * len(beta))), 0
        while True:
            limit = min(budget - done, 1 + _SLICE // len(beta))
            steps, gap = _steps.run(sub.matrix, f, beta, sub.low, sub.high, sub.split, tol, limit)
            done += steps
            if steps < limit or done == budget or sub.stop():
                return SolverResult(beta, done, hard=done == budget and gap > 2 * tol)

    def run_batch(self, matrix: Matrix, batch: Batch, f: Vector, beta: Vector, tol: Vector, threads: int) -> Indices:
        """Improve `beta` in place for each problem on the float64 `matrix`, and return the steps that each took."""
        return _steps.run_batch(matrix, batch, f, beta, tol, self.sweeps, threads)
