"""Cross-validated searches, on one fold evaluator.

A strategy (`grid`, `pattern`, `widths`, `auto`) hands candidates to an `evaluator.Evaluator`. That orders them into
`paths` of neighbours, and farms pieces of those out through joblib. Each piece runs on one fold (`folds`), where every
fit starts from the one before. `base` and `results` give all this scikit-learn's interface,
and `splits` cuts the rows.
"""

from fastsvm.search.auto import AutoSVC
from fastsvm.search.evaluator import SearchStoppedWarning
from fastsvm.search.grid import GridSearchCV
from fastsvm.search.pattern import PatternSearchCV
from fastsvm.search.plots import plot_relevances, plot_scores
from fastsvm.search.widths import WidthSearchCV

__all__ = [
    "AutoSVC",
    "GridSearchCV",
    "PatternSearchCV",
    "SearchStoppedWarning",
    "WidthSearchCV",
    "plot_relevances",
    "plot_scores",
]
