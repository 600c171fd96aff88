"""The nearest point algorithm, for the squared hinge loss.

S. S. Keerthi, S. K. Shevade, C. Bhattacharyya and K. R. K. Murthy, "A fast iterative nearest point algorithm for
support vector machine classifier design", IEEE Transactions on Neural Networks 11, 2000.

With the squared hinge each variable has one bound, so a class's |β| is a mass times convex weights: a point of that
class's convex hull, scaled. A block asks for the nearest such points u and v, with a linear term from the variables
outside it. An iteration takes the class with the worse violation and minimises exactly over the triangle spanned by

- its current point,
- Gilbert's target, the class's most extreme point, and
- the Mitchell-Demyanov-Malozemov target, which gives that point the weight of the least extreme one in use.

An exact line search along u − v follows. It changes both masses by the same amount, and stands for the paper's final
rescaling α = 2w/‖u − v‖².
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastsvm.qp import SolverResult, SolverTraits, Subproblem
from fastsvm.runtime import load_variant

_steps = load_variant("fastsvm.solvers._npa")
_SLICE = 20_000_000  # iterations times block size between two looks at `sub.stop`: some tens of milliseconds


@dataclass(frozen=True)
class NPA:
    """The nearest point algorithm on a block whose variables each have one finite bound, or are fixed.

    Parameters
    ----------
    sweeps
        The most iterations in one call, per variable of the block.
    """

    sweeps: float = 100

    name: ClassVar[str] = "npa"
    traits: ClassVar[SolverTraits] = SolverTraits(512, None, np.float32, indefinite=False, boxes=False)

    def __post_init__(self) -> None:
        if not 0 < self.sweeps < np.inf:
            raise ValueError(f"sweeps must be a positive number, not {self.sweeps!r}")

    def __call__(self, sub: Subproblem, tol: float) -> SolverResult:
        """Lower the block's objective until its gap is at most `tol`, or the iterations are used up."""
        hulls, budget = _steps.Hulls(sub), max(1, int(self.sweeps * len(sub.beta)))
        while True:
            hulls.advance(tol, min(budget, hulls.iterations + 1 + _SLICE // len(sub.beta)))
            if not hulls.gap > tol or hulls.iterations == budget or sub.stop():
                break
        beta = hulls.beta()
        if _steps.is_uphill(sub.matrix, sub.f, sub.beta, beta):  # the block is too ill-conditioned for its precision
            return SolverResult(sub.beta.copy(), hulls.iterations, hard=True)
        return SolverResult(beta, hulls.iterations, hard=hulls.iterations == budget and hulls.gap > 2 * tol)
