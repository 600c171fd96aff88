"""PIQP, a proximal interior-point library, as an inner solver for fastsvm.

Install it with `pip install examples/piqp_plugin`, and select it with `SVC(solver="piqp")`.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import piqp

from fastsvm import SolverResult, SolverTraits, Subproblem


@dataclass(frozen=True)
class PIQP:
    """Hands each block to PIQP's dense solver, which may take `max_iter` iterations."""

    max_iter: int = 100

    name: ClassVar[str] = "piqp"
    traits: ClassVar[SolverTraits] = SolverTraits(working_set_size=128, two_groups=True, indefinite=False, copies=4)

    def __call__(self, sub: Subproblem, tol: float) -> SolverResult:
        """Minimise ½ sᵀ·matrix·s − fᵀs over the steps s that keep the bounds and sum to 0 in each group."""
        sums = np.zeros((len(sub.groups), len(sub.beta)), order="F")
        for row, group in zip(sums, sub.groups, strict=True):
            row[group] = 1
        solver = piqp.DenseSolver()
        solver.settings.max_iter = self.max_iter
        # An interior point is only near its bounds, and the gap counts it as free. Solve until it is near enough for
        # the loop to snap it onto them.
        solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = min(1e-9, 1e-3 * tol**2)
        solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = 1e-13
        matrix = np.array(sub.matrix, order="F")
        solver.setup(matrix, -sub.f, sums, np.zeros(len(sums)), x_l=sub.low - sub.beta, x_u=sub.high - sub.beta)
        solver.solve()
        return SolverResult(sub.beta + solver.result.x, solver.result.info.iter)
