"""Search for the best parameters by cross-validation, and train with them."""

import argparse
import math
import re
import warnings
from collections import Counter
from typing import Any

import fastsvm
from fastsvm.cli import options

_FLAGS = {"C": "-c", "gamma": "-g", "nu": "-n", "epsilon": "-p"}
_MOST_LEVELS = 1000
_WITHOUT_GAMMA = ("linear", "precomputed")
_OF_RANKINGS = ("roc_auc", "average_precision")
_OF_PROBABILITIES = re.compile("log_loss|brier|roc_auc_ov")  # the scorers that call predict_proba


def _powers(word: str) -> list[float]:
    try:
        first, last, step = map(float, word.split(","))
        count = math.floor((last - first) / step + 1e-9) + 1
        if 0 < count <= _MOST_LEVELS:
            return sorted(2 ** (first + level * step) for level in range(count))
    except (ValueError, ArithmeticError):
        pass
    raise argparse.ArgumentTypeError(f"must be first,last,step, as in -5,15,2 or 3,-15,-2, not {word!r}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument(
        "--method",
        choices=["grid", "pattern", "widths", "auto"],
        default="grid",
        help="a grid over C and gamma (the default); a pattern search that includes the class weights; a gamma for "
        "each feature; or AutoSVC, for raw and unbalanced data",
    )
    for flag, name, default in (("--log2c", "C", "-5,15,2"), ("--log2g", "gamma", "3,-15,-2")):
        meaning = f"the grid's exponents of 2 for {name} (default: {default})"
        parser.add_argument(flag, type=_powers, default=default, metavar="FIRST,LAST,STEP", help=meaning)
    parser.add_argument("--refine", type=options.COUNT, default=0, metavar="N", help="rounds of finer grids")
    parser.add_argument("--scoring", metavar="NAME", help="one of scikit-learn's scores, such as f1 or roc_auc")
    parser.add_argument("--max-time", type=options.POSITIVE, metavar="SECONDS", help="then take the best so far")
    parser.add_argument("-v", dest="folds", type=options.SEVERAL, default=5, help="default: 5")
    options.add_model_options(parser)
    options.add_fit_options(parser)


def run(arguments: argparse.Namespace) -> None:
    """Print the best parameters and their score, and write their model."""
    from sklearn.metrics import get_scorer

    from fastsvm.cli import fitting
    from fastsvm.cli.files import model_path
    from fastsvm.cli.training import fit_settings, read_training

    if arguments.method == "auto" and (arguments.type, arguments.kernel, arguments.probability) != (0, 2, 0):
        raise ValueError("--method auto fits a Gaussian C-SVC without probabilities, so it takes no -s, -t or -b")
    if arguments.refine and arguments.method != "grid":
        raise ValueError(f"--refine makes a grid finer, so --method {arguments.method} does not take it")
    get_scorer(arguments.scoring)  # a mistyped name fails before the file is read
    path = model_path(arguments)
    chances = bool(_OF_PROBABILITIES.search(arguments.scoring or ""))
    training = read_training(arguments, probability=chances, **fit_settings(arguments))
    by_class = isinstance(training.model, fastsvm.OneClassSVM) and arguments.scoring not in _OF_RANKINGS
    if by_class and not set(training.y.tolist()) <= {-1, 1}:
        raise ValueError("To score a one-class model, the labels must be 1 for inliers and -1 for outliers")
    search = _search(training.model, training.y, fitting.folds(training, arguments.folds), arguments)
    if arguments.method == "auto":  # which centres dense features, and leaves sparse ones sparse
        X = training.X
        model = search.fit(X.toarray() if 2 * X.nnz > math.prod(X.shape) else X, training.y)
    else:
        training.model.set_params(**search.fit(training.X, training.y).best_params_)
        model = fitting.fit_for_libsvm(training, arguments)
    if arguments.method in ("grid", "pattern"):
        fastsvm.save_libsvm(model, path, zero_based=training.zero_based)
    else:
        fastsvm.save(model, path)
        if training.zero_based:  # predict can tell only if its own file happens to use index 0 too
            warnings.warn(f"{arguments.training_file} uses index 0, so predict with --zero-based", stacklevel=1)
    print(
        f"Best parameters{' for the scaled features' * (arguments.method == 'auto')}: {_as_flags(search.best_params_)}"
    )
    print(f"Cross Validation {search.scoring} = {search.best_score_:g}")


def _search(model: Any, y: Any, splits: Any, arguments: argparse.Namespace) -> Any:
    usual = "roc_auc" if arguments.method == "widths" else "f1" if arguments.method == "auto" else "accuracy"
    regression = isinstance(model, (fastsvm.SVR, fastsvm.NuSVR))
    shared = {"scoring": arguments.scoring or ("neg_mean_squared_error" if regression else usual), "cv": splits}
    shared |= {"n_jobs": arguments.threads, "max_time": arguments.max_time}
    shared |= {"verbose": options.shows_progress(arguments)}
    if arguments.method == "auto":
        return fastsvm.AutoSVC(**shared | {"cv": arguments.folds})
    if arguments.method == "pattern" and isinstance(model, fastsvm.NuSVC):
        shared["param_bounds"] = _nu_bounds(model, y, splits)
    if arguments.method != "grid":
        search = fastsvm.PatternSearchCV if arguments.method == "pattern" else fastsvm.WidthSearchCV
        return search(model, refit=False, **shared)
    grid = {"C": arguments.log2c} if hasattr(model, "C") else {}
    grid |= {} if model.kernel in _WITHOUT_GAMMA else {"gamma": arguments.log2g}
    if not grid:
        raise ValueError("This model has neither C nor gamma for a grid; --method pattern searches nu")
    return fastsvm.GridSearchCV(model, grid, refine=arguments.refine, refit=False, **shared)


def _nu_bounds(model: Any, y: Any, splits: Any) -> dict[str, tuple[float, float]]:
    """No class weights, which LIBSVM's ν-SVC lacks, and only a ν that every fold and the final fit can meet."""
    sizes = [Counter(labels.tolist()).values() for labels in (y, *(y[train] for train, _ in splits))]
    largest = 0.999 * min(2 * min(counts) / (min(counts) + max(counts)) for counts in sizes)
    bounds = {"nu": (largest / 1000, largest), "gamma": (model.gamma / 256, model.gamma * 256)}
    return {"nu": bounds["nu"]} if model.kernel in _WITHOUT_GAMMA else bounds


def _as_flags(parameters: dict[str, Any]) -> str:
    """The options that make `train` fit the same model."""
    words = []
    for name, flag in _FLAGS.items():
        if getattr(parameters.get(name), "ndim", 0):
            words.append("(a gamma for each feature)")
        elif name in parameters:
            words.append(f"{flag} {parameters[name]:.12g}")
    weights = parameters.get("class_weight")
    if isinstance(weights, dict):
        words += [f"-w{label} {weight:.12g}" for label, weight in weights.items()]
    return " ".join(words)
