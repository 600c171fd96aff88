"""When each built-in solver wins: all of them, at their own working-set sizes, on problems of different kinds."""

from collections.abc import Iterator
from typing import Any

from sklearn.datasets import load_breast_cancer, make_classification

import fastsvm
from bench.data import Data, Source
from bench.page import Page, options, seconds, source, table
from bench.tasks import TASKS, Task

_SOLVERS = ("auto", "smo", "gvpm", "dense_qp", "npa")
_SIZES = (32, 128, 512, 2048, "auto")


def _problems(data_source: Source) -> Iterator[tuple[str, Any, Data]]:
    def task(task: Task, **changes: Any) -> tuple[Any, Data]:
        data = task.load(data_source)
        return getattr(fastsvm, task.estimator)(**task.parameters_for(data) | changes), data

    yield "Small: Adult", *task(TASKS["adult-1k"])
    yield "Most vectors at a bound: Adult", *task(TASKS["adult"])
    yield "Many free vectors: Adult, C = 100", *task(TASKS["adult-c100"])
    yield "Squared hinge: Adult", *task(TASKS["adult"], loss="squared_hinge")
    yield "Squared hinge: rare actives", *task(TASKS["qsar-rare"], loss="squared_hinge")
    yield "Two groups: Adult, `NuSVC`", *task(TASKS["adult-nu"])
    yield "Regression: California", *task(TASKS["california"])
    yield "Many small pairs: Letter", *task(TASKS["letter"])
    yield "Costly kernel: MNIST, odd or even", *task(TASKS["mnist-parity"])
    X, y = make_classification(data_source.most_rows or 3000, 8, flip_y=0.15, random_state=0)
    yield "Ill-conditioned: generated, γ = 0.001, C = 10⁶", fastsvm.SVC(gamma=1e-3, C=1e6), Data(X, y, "generated")
    X, y = load_breast_cancer(return_X_y=True)
    cancer = Data(X, y, "folder")
    yield "Ill-conditioned: breast cancer, unscaled, linear, C = 1,000", fastsvm.SVC(kernel="linear", C=1000), cancer


def main() -> None:
    """Write the table of problems and the chart of working-set sizes."""
    arguments = options("which_solver", __doc__, max_time=4).parse_args()
    page, data_source = Page("solvers.md", arguments), source(arguments)
    rows, origins = [], set()
    for name, model, data in _problems(data_source):
        model.set_params(max_time=arguments.max_time)
        repeats = 1 if arguments.quick or len(data.y) > 5000 else 3
        result = fastsvm.compare_solvers(model, data.X, data.y, solvers=_SOLVERS, repeats=repeats, max_time=None)
        best = result.fastest.seconds if result.fastest else 0
        cells = [
            f"**{seconds(run)}**" if run.converged and run.seconds <= 1.1 * best else seconds(run) for run in result
        ]
        rows.append((name, f"{len(data.y):,}", *("" if cell == "unsupported" else cell for cell in cells)))
        if "Ill-conditioned" not in name:  # those say where they come from
            origins.add(data.origin)
    legend = "Seconds to a certified gap of 0.001. Bold is within a tenth of the fastest; empty is not supported."
    header = "Problem", "Rows", *(f"`{solver}`" for solver in _SOLVERS)
    page.write("which-solver", table(header, rows), f"{legend} {page.conditions(origins)}")

    adult = data_source.load("adult")
    model = fastsvm.SVC(max_time=arguments.max_time)
    result = fastsvm.compare_solvers(
        model, adult.X, adult.y, solvers=_SOLVERS[1:4], working_set_sizes=_SIZES, max_time=None
    )
    page.write("solver-sizes", f"On Adult, with C = 1. {page.conditions([adult.origin])}", chart=result.plot())


if __name__ == "__main__":
    main()
