"""Train with each built-in solver on generated data of the Adult census's size."""

import argparse
import warnings
from time import perf_counter

import fastsvm
from fastsvm.cli import options

_LOSSES = {"auto": "hinge", "smo": "hinge", "gvpm": "hinge", "dense_qp": "hinge", "npa": "squared_hinge"}
_FIT_SECONDS = 12.0  # for all fits together, so that the demo ends soon on any machine
_ROW = "{:<9} {:<14} {:>8} {:>8} {:>16} {:>14}  {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    rows = options.number(lambda count: count >= 20, "an integer of at least 20", int)
    parser.add_argument("--rows", type=rows, default=30_000, help="training rows (default: %(default)s)")
    options.add_threads_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Print a row for each solver as it finishes."""
    from sklearn.exceptions import ConvergenceWarning

    from fastsvm.cli.census import generate_census
    from fastsvm.runtime import thread_count

    rows, threads = arguments.rows, thread_count(arguments.threads)
    X, y = generate_census(rows + rows // 3)
    print(f"Gaussian SVM, C = 1, on {rows:,} generated rows of {X.shape[1]} features. Threads: {threads}.\n")
    print(_ROW.format("solver", "loss", "seconds", "gap", "support vectors", "test accuracy", "").rstrip())
    left = _FIT_SECONDS
    for done, (solver, loss) in enumerate(_LOSSES.items()):
        model = fastsvm.SVC(loss=loss, solver=solver, n_jobs=threads, max_time=left / min(2, len(_LOSSES) - done))
        started = perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the row says it
            model.fit(X[:rows], y[:rows])
        seconds = perf_counter() - started
        left = max(0.0, left - seconds)
        report, accuracy = model.report_, model.score(X[rows:], y[rows:])
        cells = f"{seconds:.2f}", f"{report.gap:.1e}", f"{len(model.support_):,}", f"{accuracy:.1%}"
        print(_ROW.format(solver, loss, *cells, "" if report.converged else "stopped early").rstrip(), flush=True)
    print(f"\nA gap of at most {model.tol:g}, checked in float64, means that the fit is exact to that tolerance.")
