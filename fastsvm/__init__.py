"""Fast, exact kernel SVM training with interchangeable inner solvers.

Names load on first use, so that programs built on the core alone never import scikit-learn.
"""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "decomposition": ["Progress", "Report", "Solution", "select_working_set", "solve"],
    "estimators": ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"],
    "io": ["load", "load_libsvm", "save", "save_libsvm"],
    "kernels": ["KernelMatrix"],
    "lab": ["capture_subproblems", "certify", "check_solver", "compare_solvers", "replay_subproblems"],
    "qp": [
        "Problem",
        "SolverError",
        "SolverResult",
        "SolverTraits",
        "Subproblem",
        "available_solvers",
        "get_solver",
        "register_solver",
    ],
    "runtime": ["show_config"],
    "search": ["AutoSVC", "GridSearchCV", "PatternSearchCV", "SearchStoppedWarning", "WidthSearchCV"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fastsvm' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fastsvm.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _load_openmp() -> None:
    """Have GCC's OpenMP threads spin for microseconds before they sleep, unless the user has chosen.

    By default they spin for milliseconds. When another program takes a core, the thread that is waited for cannot run
    meanwhile, and a fit of many short parallel loops gets 30 times slower. The runtime reads this once, as it loads.
    """
    ours = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if ours:
        os.environ["GOMP_SPINCOUNT"] = "2000"
    try:
        import_module("fastsvm._openmp")
    finally:
        if ours:
            del os.environ["GOMP_SPINCOUNT"]


_load_openmp()
