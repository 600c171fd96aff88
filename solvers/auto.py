"""SMO while it makes headway, and the second-order solver once it crawls.

SMO needs more steps the worse a block is conditioned; the interior-point method hardly does. When SMO runs out of
steps the loop marks the fit as hard, and from then on hands over larger blocks in float64. On those SMO gets only
a short try, which often suffices near the end of a fit, and more for as long as it promises to be the cheaper.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

from fastsvm.qp import SolverResult, SolverTraits, Subproblem
from fastsvm.qp.arrays import Indices

from .dense_qp import DenseQP
from .smo import SMO

_TRY_AREA = 2e6  # a full-rank second-order solve costs as much as one try for every so many entries of the block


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

    @property
    def on_batch(self) -> Callable[..., Indices]:
        """For a fit's many small problems. The other solvers have none, so all comparisons go through the one loop."""
        return self.usual.run_batch

    def __call__(self, sub: Subproblem, tol: float) -> SolverResult:
        if not sub.hard:
            return self.usual(sub, tol)
        first = self._while_on_schedule(sub, tol)
        if sub.follows_rounding(first.beta):
            first = replace(first, beta=sub.beta)
        if sub.stop() or (sub.gap(first.beta) <= 2 * tol and sub.objective(first.beta) < 0):
            return first
        second = self.second_order(sub, tol)
        iterations = first.iterations + second.iterations
        if sub.objective(second.beta) <= sub.objective(first.beta):
            return replace(second, iterations=iterations)
        return replace(first, iterations=iterations, hard=True)  # an indefinite block, or one beyond float64

    def _while_on_schedule(self, sub: Subproblem, tol: float) -> SolverResult:
        """Repeat the first try while the gap falls fast enough to reach `tol` before a second-order solve would."""
        result = self.first_try(sub, tol)
        tries, start = int(len(sub.beta) ** 2 / _TRY_AREA), max(sub.gap(), tol)
        for done in range(1, tries):
            sub = sub.moved_to(result.beta)
            if sub.stop() or not 2 * tol < sub.gap() < start * (tol / start) ** (done / tries):
                break
            more = self.first_try(sub, tol)
            result = replace(more, iterations=result.iterations + more.iterations)
        return result
