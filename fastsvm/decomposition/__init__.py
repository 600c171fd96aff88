"""The decomposition loop, which solves a `Problem` one working set at a time.

`solve` checks the options and alternates two things: a `Descent`, which works mostly in float32 on ever smaller
`Level`s of the variables, and a `Certificate`, which recomputes in float64 whatever could affect the gap.
"""

from fastsvm.decomposition.report import ConvergenceWarning, Progress, Report, Solution
from fastsvm.decomposition.selection import select_working_set
from fastsvm.decomposition.solving import solve

__all__ = ["ConvergenceWarning", "Progress", "Report", "Solution", "select_working_set", "solve"]
