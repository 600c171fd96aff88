"""The one quadratic program behind every SVM, and the contract that its inner solvers keep.

This package knows nothing of kernels, labels or the loop. It is all that a solver needs to import.
"""

from fastsvm.qp._box import restore_sum
from fastsvm.qp.contract import Solver, SolverError, SolverResult, SolverTraits, Subproblem, run_solver, traits_of
from fastsvm.qp.problem import Engine, Problem
from fastsvm.qp.registry import available_solvers, get_solver, register_solver, require_support, solver_name

__all__ = [
    "Engine",
    "Problem",
    "Solver",
    "SolverError",
    "SolverResult",
    "SolverTraits",
    "Subproblem",
    "available_solvers",
    "get_solver",
    "register_solver",
    "require_support",
    "restore_sum",
    "run_solver",
    "solver_name",
    "traits_of",
]
