"""The experiments of Eitrich and Lang's paper on training costs with rare actives.

The nearest point algorithm against SMO, over the number of rows, the number of attributes and C, on one thread.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from bench.data import Data
from bench.page import Page, figure, logarithmic, options, seconds, source, table
from fastsvm import SVC, compare_solvers
from fastsvm.lab import Run

_GAMMA = 1 / 8  # σ = 2
_ENTRANTS = {
    "NPA, 2-norm": ("npa", "squared_hinge"),
    "SMO, 2-norm": ("smo", "squared_hinge"),
    "SMO, 1-norm": ("smo", "hinge"),
}
_ROWS = (100, 200, 500, 1000, 2000, 4000, 10_000, 20_000)
_GROWTH_FROM = 2000  # rows; below it a fit's fixed costs hide the growth
# The paper's seconds.
_BY_ATTRIBUTES = {5: 7.4, 10: 2.4, 15: 1.6, 20: 1.4}
_BY_C = {0.1: 4.9, 1: 2.6, 10: 2.4, 100: 2.0, 1000: 3.2}
_AT_MOST_ROWS, _EXPONENT = 27, 1.5


@dataclass(frozen=True)
class Study:
    """Half of the molecules for training, with the actives first so that every subset has them all."""

    train: Data
    test: Data
    max_time: float
    repeats: int

    def runs(self, rows: int = 4000, attributes: int = 10, C: float = 10) -> list[Run]:
        """One run for each entrant. The paper's 2-norm loss is ½Cξ² and fastsvm's is Cξ², so C is halved for it."""
        X, y = self.train.X[:rows, :attributes], self.train.y[:rows]
        models = [
            SVC(C=C if loss == "hinge" else C / 2, gamma=_GAMMA, loss=loss, solver=solver, max_time=self.max_time)
            for solver, loss in _ENTRANTS.values()
        ]
        setting: dict[str, Any] = {"n_jobs": 1, "repeats": self.repeats, "max_time": None}
        return [compare_solvers(model, X, y, solvers=model.solver, **setting)[0] for model in models]

    def auc(self, run: Run) -> float:
        """The area under the ROC curve on the other half."""
        return float(
            roc_auc_score(self.test.y, run.model.decision_function(self.test.X[:, : run.model.n_features_in_]))
        )


def _series(study: Study, name: str, results: dict[Any, list[Run]], paper: dict[Any, float], ax: Any) -> str:
    """Draw the times against one quantity, and return their table."""
    for label, runs in zip(_ENTRANTS, zip(*results.values(), strict=True), strict=True):
        ax.plot(list(results), [1e3 * run.seconds if run.converged else np.nan for run in runs], "o-", label=label)
    logarithmic(ax, list(results)[:: -2 if len(results) > 5 else 1])
    header = name, *(f"{label}: ms" for label in _ENTRANTS), "Vectors", "Million values", "Test AUC", "Paper: seconds"
    rows = [
        (
            f"{value:,}",
            *(seconds(run, unit=1e-3) for run in runs),
            f"{runs[0].support_vectors:,}",
            f"{(runs[0].kernel_evaluations or 0) / 1e6:.2f}",
            f"{study.auc(runs[0]):.3f}",
            paper.get(value, ""),
        )
        for value, runs in results.items()
    ]
    return table(header, rows, text_columns=0)


def _exponents(by_rows: dict[int, list[Run]]) -> str:
    """The slope of a least-squares line through the logarithms."""

    def slope(entrant: int, quantity: str, least: int) -> str:
        runs = {rows: runs[entrant] for rows, runs in by_rows.items() if rows >= least and runs[entrant].converged}
        values = [getattr(run, quantity) for run in runs.values()]
        return f"{np.polyfit(np.log(list(runs)), np.log(values), 1)[0]:.2f}" if len(runs) > 1 else ""

    columns = ("seconds", 0), ("seconds", _GROWTH_FROM), ("kernel_evaluations", 0), ("support_vectors", 0)
    rows = [(label, *(slope(entrant, *column) for column in columns)) for entrant, label in enumerate(_ENTRANTS)]
    header = "Growth exponent", "Time", f"Time from {_GROWTH_FROM:,} rows", "Kernel values", "Support vectors"
    return table(header, [*rows, ("Paper", _EXPONENT, "", "", "")])


def main() -> None:
    """Run the three series."""
    arguments = options("second_paper", __doc__, max_time=10).parse_args()
    page, data = Page("papers.md", arguments), source(arguments).rare_actives()
    train, test = train_test_split(np.arange(len(data.y)), test_size=0.5, stratify=data.y, random_state=0)
    train = train[np.argsort(-data.y[train], kind="stable")]
    study = Study(data.take(train), data.take(test), arguments.max_time, repeats=1 if arguments.quick else 5)

    chart, axes = figure(*((x, "milliseconds") for x in ("rows", "attributes", "C")))
    by_rows = {rows: study.runs(rows=rows) for rows in sorted({min(rows, len(train)) for rows in _ROWS})}
    largest = {} if arguments.quick else {len(train): _AT_MOST_ROWS}
    page.write("rare-rows", _series(study, "Rows", by_rows, dict(largest), axes[0]), _exponents(by_rows))
    by_attributes = {count: study.runs(attributes=count) for count in _BY_ATTRIBUTES}
    page.write("rare-attributes", _series(study, "Attributes", by_attributes, _BY_ATTRIBUTES, axes[1]))
    page.write("rare-c", _series(study, "C", {C: study.runs(C=C) for C in _BY_C}, _BY_C, axes[2]))
    axes[0].legend()
    page.write("second-paper", page.conditions([data.origin], threads=1), chart=chart)


if __name__ == "__main__":
    main()
