"""The built-in inner solvers, one per module. They import `fastsvm.qp` and `fastsvm.runtime`, and nothing above."""
