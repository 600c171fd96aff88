"""The searches against scikit-learn's, and what they find. On real data it takes about three minutes on two cores."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import model_selection, svm
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.data import Data, Source
from bench.page import Page, digits, options, source, table
from fastsvm import SVC, AutoSVC, GridSearchCV, WidthSearchCV
from fastsvm.search import plot_relevances, plot_scores

_ADULT = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex capital-gain "
    "capital-loss hours-per-week native-country"
)


def _timed(model: Any, data: Data) -> float:
    started = perf_counter()
    model.fit(data.X, data.y)
    return perf_counter() - started


def _rare(data: Source) -> Data:
    """All 38 actives and half of the inactives."""
    every = data.rare_actives()
    inactive = np.random.default_rng(0).permutation(np.flatnonzero(every.y == 0))
    return every.take(np.delete(np.arange(len(every.y)), inactive[len(inactive) // 2 :]))


def _grid(gammas: Any, positive: Any, negative: Any) -> dict[str, Any]:
    return {"gamma": list(gammas), "class_weight": [{1: plus, 0: minus} for plus in positive for minus in negative]}


def small_grid(data: Source, page: Page) -> None:
    """120 fits on rare actives, by both libraries."""
    rows, grid = _rare(data), _grid([1 / 2, 1 / 8, 1 / 32], [1, 10, 100, 1000], [0.1, 1])
    ours = GridSearchCV(SVC(), grid, scoring="roc_auc", cv=5)
    theirs = model_selection.GridSearchCV(svm.SVC(), grid, scoring="roc_auc", cv=5, n_jobs=-1)
    times = [min(_timed(ours, rows) for _ in range(3)), _timed(theirs, rows)]
    apart = np.abs(ours.cv_results_["mean_test_score"] - theirs.cv_results_["mean_test_score"])
    lines = [
        (name, digits(seconds), digits(seconds / times[0]), f"{search.best_score_:.4f}")
        for name, seconds, search in zip(
            ("fastsvm, best of three runs", "scikit-learn, `n_jobs=-1`"), times, (ours, theirs), strict=True
        )
    ]
    page.write(
        "tuning-grid",
        table(["`GridSearchCV`", "Seconds", "Ratio", "Best ROC AUC"], lines),
        f"{len(rows.y):,} rows, {rows.y.sum()} of them active. The candidates' mean scores differ between the two by "
        f"{np.median(apart):.4f} in the median and {apart.max():.4f} at most. {_conditions(page, rows)}",
    )


def large_grid(data: Source, page: Page) -> None:
    """The 10 × 5 × 5 settings with 10 folds that Eitrich and Lang call for, over the ranges of the small grid."""
    rows, few = _rare(data), 2 if data.most_rows else None
    gammas, positive, negative = np.geomspace(1 / 32, 1 / 2, 10), np.geomspace(1, 1000, 5), np.geomspace(0.1, 1, 5)
    grid = _grid(gammas[:few], positive[:few], negative[:few])
    search = GridSearchCV(SVC(), grid, scoring="roc_auc", cv=10)
    seconds, fits = _timed(search, rows), 10 * len(search.cv_results_["params"])
    page.write(
        "tuning-large-grid",
        f"{fits:,} fits took {digits(seconds)} s, or {digits(1e3 * seconds / fits)} ms each with its score. The best "
        f"ROC AUC is {search.best_score_:.4f}. {_conditions(page, rows)}",
        chart=plot_scores(search, "gamma", "class_weight[1]").figure,
    )


def widths(data: Source, page: Page) -> None:
    """Adult with as many columns of noise as it has features."""
    adult = data.load("adult")
    noisy = Data(np.hstack([adult.X, np.random.default_rng(0).normal(size=adult.X.shape)]), adult.y, adult.origin)
    train, test = noisy.take(slice(len(adult.y) // 3)), noisy.take(slice(len(adult.y) // 3, None))
    grid = {"C": [0.3, 1, 3, 10, 30], "gamma": [0.001, 0.003, 0.01, 0.03, 0.1]}
    learner = WidthSearchCV(SVC(), cv=3)
    searches = {
        "`WidthSearchCV(SVC(), cv=3)`": learner,
        "one width, from a 5 × 5 grid": GridSearchCV(SVC(), grid, scoring="roc_auc", cv=3),
    }
    lines = [
        (name, digits(_timed(search, train)), f"{roc_auc_score(test.y, search.decision_function(test.X)):.4f}")
        for name, search in searches.items()
    ]
    names = _ADULT.split() if adult.origin != "generated" else [f"feature {number}" for number in range(1, 15)]
    page.write(
        "tuning-widths",
        table(["Search", "Seconds", "Held-out ROC AUC"], lines),
        f"{len(train.y):,} rows to search on and {len(test.y):,} held out. {_conditions(page, adult)}",
        chart=plot_relevances(learner, names + [f"noise {number}" for number in range(1, 15)]).figure,
    )


def automatic(data: Source, page: Page) -> None:
    """AutoSVC against the usual first attempt, and against a grid over that."""
    lines, sets = [], {name: data.load(name) for name in ("hiv_desc", "adult")}
    for name, rows in sets.items():
        halves = model_selection.train_test_split(
            np.arange(len(rows.y)), test_size=0.5, stratify=rows.y, random_state=0
        )
        train, test = map(rows.take, halves)
        grid = {"svc__C": [0.01, 0.1, 1, 10, 100], "svc__gamma": 4.0 ** np.arange(-2, 3) / rows.X.shape[1]}
        models = {
            "scikit-learn's default": make_pipeline(StandardScaler(), svm.SVC(class_weight="balanced")),
            "5 × 5 grid": GridSearchCV(
                make_pipeline(StandardScaler(), SVC(class_weight="balanced")), grid, scoring="f1"
            ),
            "`AutoSVC()`": AutoSVC(),
        }
        for label, model in models.items():
            seconds = _timed(model, train)
            label += ", which kept widths" * getattr(model, "uses_widths_", False)
            lines.append((name, label, digits(seconds), f"{f1_score(test.y, model.predict(test.X)):.4f}"))
    header = ["Data", "Model", "Seconds", "Held-out F"]
    page.write("tuning-auto", table(header, lines, text_columns=2), _conditions(page, *sets.values()))


def _conditions(page: Page, *sets: Data) -> str:
    return page.conditions(rows.origin for rows in sets).partition(" The time limit")[0]


EXPERIMENTS: dict[str, Callable[[Source, Page], None]] = {
    "grid": small_grid,
    "large-grid": large_grid,
    "widths": widths,
    "auto": automatic,
}


def main(argv: list[str] | None = None) -> None:
    """Run the experiments, and rewrite their sections of tuning.md."""
    parser = options("tuning", __doc__, max_time=np.inf)
    parser.add_argument("--only", nargs="+", choices=list(EXPERIMENTS), default=list(EXPERIMENTS))
    arguments = parser.parse_args(argv)
    for name in arguments.only:
        EXPERIMENTS[name](source(arguments), Page("tuning.md", arguments))


if __name__ == "__main__":
    main()
