"""Solvers by name: the built-in ones, other packages' entry points, and those registered at run time."""

from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name

from fastsvm.qp.contract import Solver, traits_of

# "module:object" strings, so that the core imports no solver.
_BUILT_IN = {
    "auto": "fastsvm.solvers.auto:Auto",
    "dense_qp": "fastsvm.solvers.dense_qp:DenseQP",
    "gvpm": "fastsvm.solvers.gvpm:GVPM",
    "npa": "fastsvm.solvers.npa:NPA",
    "smo": "fastsvm.solvers.smo:SMO",
}
_registered: dict[str, Solver | type | str] = {}


@cache
def _installed() -> dict[str, str]:
    return {point.name: f"{point.module}:{point.attr or ''}" for point in entry_points(group="fastsvm.solvers")}


def available_solvers() -> list[str]:
    """The names that `solver=` accepts, in alphabetical order."""
    return sorted({*_BUILT_IN, *_installed(), *_registered})


def register_solver(name: str, solver: Solver | type | str) -> None:
    """Make `solver` available as `name` in this process, in place of any earlier plugin of that name.

    `solver` is a callable `(subproblem, tol)`, a class whose instances are such callables, or a
    "module:object" string that names either.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"a solver's name must be a non-empty string, not {name!r}")
    if name in _BUILT_IN:
        raise ValueError(f"{name!r} is a built-in solver; choose another name")
    if not (callable(solver) or isinstance(solver, str)):
        raise TypeError(f"solver {name!r} must be a callable (subproblem, tol), not {solver!r}")
    _registered[name] = solver


def registered_solvers() -> dict[str, Solver | type | str]:
    """What `register_solver` was given in this process. Other processes do not know these."""
    return dict(_registered)


def get_solver(solver: str | Solver, **options: object) -> Solver:
    """The solver of that name. `options` go to the constructor if it is a class. A callable is returned as it is."""
    found: object = solver
    if isinstance(solver, str):
        found = _BUILT_IN.get(solver) or _registered.get(solver) or _installed().get(solver)
        if found is None:
            raise ValueError(f"unknown solver {solver!r}; the known solvers are {', '.join(available_solvers())}")
    if isinstance(found, str):
        found = resolve_name(found)
    if isinstance(found, type):
        found = found(**options)
    elif options:
        raise TypeError(f"solver {solver_name(solver)!r} is not a class, so it takes no options")
    if not callable(found):
        raise TypeError(f"solver must be a name or a callable (subproblem, tol), not {found!r}")
    return found


def solver_name(solver: str | Solver) -> str:
    """What reports and errors call a solver."""
    if isinstance(solver, str):
        return solver
    return str(getattr(solver, "name", None) or getattr(solver, "__name__", type(solver).__name__))


def require_support(solver: Solver, name: str, *, indefinite: bool, boxes: bool) -> None:
    """Raise a ValueError, which says what solvers fit, if `solver` declines a problem of this kind."""

    def objection(candidate: Solver) -> str | None:
        traits = traits_of(candidate)
        if indefinite and not traits.indefinite:
            return "needs a positive semi-definite kernel, and this one may be indefinite"
        if boxes and not traits.boxes:
            return "takes no variable with two finite bounds, so it needs loss='squared_hinge'"
        return None

    if reason := objection(solver):
        fitting = ", ".join(other for other in _BUILT_IN if not objection(get_solver(other)))
        raise ValueError(f"solver {name!r} {reason}; the built-in solvers that fit are {fitting}")
