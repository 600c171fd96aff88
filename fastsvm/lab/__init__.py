"""The solver laboratory: compare solvers on whole fits, replay single subproblems, and check the contract.

It reaches the estimators through their public parameters and attributes alone. Every answer is judged by `certify`,
which shares no arithmetic with the code that it judges.
"""

from fastsvm.lab.certificate import Certificate, certify
from fastsvm.lab.comparing import compare_solvers
from fastsvm.lab.contract import check_solver
from fastsvm.lab.replay import Case, Replay, Replays, capture_subproblems, replay_subproblems
from fastsvm.lab.results import Comparison, Run

__all__ = [
    "Case",
    "Certificate",
    "Comparison",
    "Replay",
    "Replays",
    "Run",
    "capture_subproblems",
    "certify",
    "check_solver",
    "compare_solvers",
    "replay_subproblems",
]
