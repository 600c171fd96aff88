# What __init__.py loads on first use, spelled out for type checkers and editors.

from fastsvm.decomposition import Progress as Progress
from fastsvm.decomposition import Report as Report
from fastsvm.decomposition import Solution as Solution
from fastsvm.decomposition import select_working_set as select_working_set
from fastsvm.decomposition import solve as solve
from fastsvm.estimators import SVC as SVC
from fastsvm.estimators import SVR as SVR
from fastsvm.estimators import NuSVC as NuSVC
from fastsvm.estimators import NuSVR as NuSVR
from fastsvm.estimators import OneClassSVM as OneClassSVM
from fastsvm.io import load as load
from fastsvm.io import load_libsvm as load_libsvm
from fastsvm.io import save as save
from fastsvm.io import save_libsvm as save_libsvm
from fastsvm.kernels import KernelMatrix as KernelMatrix
from fastsvm.lab import capture_subproblems as capture_subproblems
from fastsvm.lab import certify as certify
from fastsvm.lab import check_solver as check_solver
from fastsvm.lab import compare_solvers as compare_solvers
from fastsvm.lab import replay_subproblems as replay_subproblems
from fastsvm.qp import Problem as Problem
from fastsvm.qp import SolverError as SolverError
from fastsvm.qp import SolverResult as SolverResult
from fastsvm.qp import SolverTraits as SolverTraits
from fastsvm.qp import Subproblem as Subproblem
from fastsvm.qp import available_solvers as available_solvers
from fastsvm.qp import get_solver as get_solver
from fastsvm.qp import register_solver as register_solver
from fastsvm.runtime import show_config as show_config
from fastsvm.search import AutoSVC as AutoSVC
from fastsvm.search import GridSearchCV as GridSearchCV
from fastsvm.search import PatternSearchCV as PatternSearchCV
from fastsvm.search import SearchStoppedWarning as SearchStoppedWarning
from fastsvm.search import WidthSearchCV as WidthSearchCV

__version__: str
