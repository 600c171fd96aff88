"""The generalised variable projection method.

T. Serafini, G. Zanghirati and L. Zanni, "Gradient projection methods for quadratic programs and applications in
training support vector machines", Optimization Methods and Software 20 (2005).

Each iteration projects a gradient step onto the feasible set, d = P(β + a·f) − β, and minimises exactly along d
without going past it. The steplength a alternates between the two Barzilai-Borwein rules. Every variable may
move at once, so the work is one matrix-vector product, which BLAS can spread over threads.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar

import numpy as np

from fastsvm.qp import SolverResult, SolverTraits, Subproblem
from fastsvm.runtime import load_variant, threaded_blas

_steps = load_variant("fastsvm.solvers._gvpm")
# BLAS's threads spin on after a product and hold up the loop's OpenMP threads. Smaller blocks do not repay that.
_THREADED_FROM = 4096


@dataclass(frozen=True)
class GVPM:
    """Gradient projection with alternating Barzilai-Borwein steplengths, for any kernel and one or two groups.

    Parameters
    ----------
    max_iterations
        The most iterations on one block. Default: its number of variables, but at least 2,000.
    min_on_rule, max_on_rule
        A steplength rule is kept for at least and at most this many iterations.
    """

    max_iterations: int | None = None
    min_on_rule: int = 3
    max_on_rule: int = 10

    name: ClassVar[str] = "gvpm"
    traits: ClassVar[SolverTraits] = SolverTraits(256, None, np.float32, two_groups=True)

    def __post_init__(self) -> None:
        for option in ("max_iterations", "min_on_rule", "max_on_rule"):
            value = getattr(self, option)
            if value is None and option == "max_iterations":
                continue
            if not isinstance(value, Integral) or int(value) < 1:
                raise ValueError(f"{option} must be a positive integer, not {value!r}")
        if self.min_on_rule > self.max_on_rule:
            raise ValueError(f"min_on_rule ({self.min_on_rule}) must not exceed max_on_rule ({self.max_on_rule})")

    def __call__(self, sub: Subproblem, tol: float) -> SolverResult:
        """Lower the block's objective until its gap is at most `tol`, or the iterations are used up."""
        descent = _steps.Descent(sub, self.min_on_rule, self.max_on_rule)
        limit = self.max_iterations or max(2000, len(sub.beta))
        with threaded_blas(sub.threads if len(sub.beta) >= _THREADED_FROM else 1):
            while descent.advance(sub.matrix, tol, limit):
                if sub.stop():
                    return SolverResult(descent.beta, descent.iterations)
        return SolverResult(descent.beta, descent.iterations, hard=descent.gap > 2 * tol)
