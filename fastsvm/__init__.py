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
    if name in _NAMES_BY_MODULE:
        return import_module(f"fastsvm.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'fastsvm' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fastsvm.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _load_openmp() -> None:
    """Have OpenMP's threads sleep soon after a parallel loop, unless the user has chosen.

    By default they spin for milliseconds. When another program takes a core, the thread that is waited for cannot run
    meanwhile, and a fit of many short parallel loops gets 30 times slower. GCC's runtime reads its setting as it loads,
    and LLVM's at the first call.
    """
    brief = {"GOMP_SPINCOUNT": "2000", "KMP_BLOCKTIME": "1"}
    ours = {} if {*brief, "OMP_WAIT_POLICY"} & os.environ.keys() else brief
    os.environ.update(ours)
    try:
        import_module("fastsvm._openmp").openmp_limit()
    finally:
        for name in ours:
            del os.environ[name]


_load_openmp()
