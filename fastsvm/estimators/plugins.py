"""Take solvers that were registered at run time along to other processes, whose registries have never seen them."""

import pickle
from collections.abc import Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from joblib import wrap_non_picklable_objects

from fastsvm.qp import Solver, Subproblem, available_solvers, get_solver, solver_name, traits_of
from fastsvm.qp.registry import registered_solvers


class NamedSolver:
    """A resolved solver that keeps the name it was asked for by, for reports and errors."""

    def __init__(self, name: str, solver: Solver) -> None:
        self.name, self.solver, self.traits = name, solver, traits_of(solver)
        self.on_batch = getattr(solver, "on_batch", None)

    def __call__(self, sub: Subproblem, tol: float) -> Any:
        return self.solver(sub, tol)


def pickled(*values: Any) -> bytes:
    """A pickle of the list of values, in which lambdas and the functions of a script can travel too."""
    return pickle.dumps(wrap_non_picklable_objects(list(values), keep_wrapper=False))


def packed_plugins() -> dict[str, bytes]:
    """Every registered solver, since a search may set `solver` only once the estimator is in its worker.

    They travel as bytes, so that one which cannot be loaded there matters only to a fit that asks for it.
    """
    packed = {}
    for name, solver in registered_solvers().items():
        with suppress(pickle.PicklingError, TypeError):  # it holds a lock or a file: it stays in this process
            packed[name] = pickled(solver)
    return packed


def resolve_solver(solver: str | Solver, packed: Mapping[str, bytes]) -> NamedSolver:
    """The solver from this process's registry, or else from those that came with the estimator."""
    name = solver_name(solver)
    if isinstance(solver, str) and solver in packed and solver not in available_solvers():
        (found,) = pickle.loads(packed[solver])
        solver = resolve_name(found) if isinstance(found, str) else found
    return NamedSolver(name, get_solver(solver))
