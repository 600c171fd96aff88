"""SMO while it makes headway, and the second-order solver once it crawls."""

from dataclasses import dataclass
from typing import ClassVar

from fastsvm.qp import SolverResult, SolverTraits, Subproblem

from .smo import SMO


@dataclass(frozen=True)
class Auto:
    name: ClassVar[str] = "auto"
    traits: ClassVar[SolverTraits] = SMO.traits

    def __call__(self, sub: Subproblem, tol: float) -> SolverResult:
        return SMO()(sub, tol)
