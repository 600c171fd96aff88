"""SMO while it makes headway, and the second-order solver once it crawls.

SMO needs more steps the worse a block is conditioned; the interior-point method hardly does. When SMO runs out of
steps the loop marks the fit as hard, and from then on hands over larger blocks in float64. On those SMO gets only
a short try, which often suffices near the end of a fit.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from fastsvm.qp import SolverResult, SolverTraits, Subproblem

from .dense_qp import DenseQP
from .smo import SMO


@dataclass(frozen=True)
class Auto:
    """The default solver.

    Parameters
    ----------
    usual
        Solves every block until the fit turns out to be hard.
    first_try, second_order
        Solve the blocks of a hard fit: the second runs if the first does not finish.
    """

    usual: SMO = field(default_factory=SMO)
    first_try: SMO = field(default_factory=lambda: SMO(sweeps=10))
    second_order: DenseQP = field(default_factory=DenseQP)

    name: ClassVar[str] = "auto"
    traits: ClassVar[SolverTraits] = replace(SMO.traits, copies=DenseQP.traits.copies)

    def __call__(self, sub: Subproblem, tol: float) -> SolverResult:
        if not sub.hard:
            return self.usual(sub, tol)
        first = self.first_try(sub, tol)
        if sub.follows_rounding(first.beta):
            first = replace(first, beta=sub.beta)
        if sub.stop() or (sub.gap(first.beta) <= 2 * tol and sub.objective(first.beta) < 0):
            return first
        second = self.second_order(sub, tol)
        iterations = first.iterations + second.iterations
        if sub.objective(second.beta) <= sub.objective(first.beta):
            return replace(second, iterations=iterations)
        return replace(first, iterations=iterations, hard=True)  # an indefinite block, or one beyond float64
