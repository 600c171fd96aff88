"""From svm-train's options to data, an estimator, folds and a model file."""

import os
import warnings
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

import fastsvm
from fastsvm.cli.options import ESTIMATORS, KERNELS, shows_progress
from fastsvm.io.atomic import require_writable
from fastsvm.io.data import read_data
from fastsvm.io.libsvm import class_order
from fastsvm.io.libsvm_probability import density_marks, noise_scale
from fastsvm.qp.arrays import Indices, Vector

Splits = list[tuple[Indices, Indices]]
_NOISE_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Training:
    """An unfitted model and its data. X's first column is index 0 if the file uses that, and otherwise index 1.

    For a precomputed kernel X is the square matrix, and `serials` holds each row's serial number.
    """

    model: Any
    X: Any
    y: Any
    zero_based: bool = False
    serials: Indices | None = None


def followed(items: Iterable[Any], arguments: Namespace, title: str, unit: str, delay: float = 0) -> Iterable[Any]:
    """`items`, with a progress bar if one is wanted."""
    if not shows_progress(arguments):
        return items
    from tqdm import tqdm

    return tqdm(items, title, unit=f" {unit}", leave=False, delay=delay)


def read_rows(path: str, arguments: Namespace) -> tuple[Any, Vector]:
    """`read_data`, with a progress bar once it has taken a second."""
    return read_data(path, lambda lines: followed(lines, arguments, "Reading", "lines", delay=1))


def output_path(path: str, *inputs: str) -> str:
    """`path`, if it can be written and is none of the inputs."""
    require_writable(path)
    if os.path.isfile(path) and any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
        raise ValueError(f"{path} is an input, so it cannot be the output as well")
    return path


def model_path(arguments: Namespace) -> str:
    """Where the model goes."""
    return output_path(arguments.model_file or f"{Path(arguments.training_file).name}.model", arguments.training_file)


def read_training(arguments: Namespace, **settings: Any) -> Training:
    """The data and the estimator that the options describe. `settings` are further parameters of the estimator."""
    path, model = arguments.training_file, getattr(fastsvm, ESTIMATORS[arguments.type])()
    X, y = read_rows(path, arguments)
    if not X.nnz:
        raise ValueError(f"{path} has only labels. Expected LIBSVM's format, with index:value pairs after each label")
    settings |= {name: getattr(arguments, name) for name in ("degree", "coef0", "C", "nu", "epsilon", "cache_size")}
    settings |= {"kernel": KERNELS[arguments.kernel], "gamma": arguments.gamma or 1 / max(1, X.shape[1] - 1)}
    settings |= {"tol": arguments.tol, "shrinking": bool(arguments.shrinking), "random_state": 0}
    if is_classifier(model):
        y = _class_labels(y, path)
    if arguments.weights and arguments.type == 0:
        settings["class_weight"] = _class_weights(arguments.weights, y)
    elif arguments.weights:
        warnings.warn("-w has no effect, since it applies to C-SVC (-s 0) only", stacklevel=1)
    model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params().keys()})
    if model.kernel == "precomputed":
        serials = _serials(X, path)
        return Training(model, X[:, serials].toarray(), y, serials=serials)
    zero_based = X.indices.min() == 0
    return Training(model, X if zero_based else X[:, 1:], y, zero_based)


def fit_settings(arguments: Namespace) -> dict[str, Any]:
    """The parameters that `options.add_fit_options` sets, but for `probability`."""
    return {"solver": arguments.solver, "working_set_size": arguments.working_set_size, "n_jobs": arguments.threads}


def _class_labels(y: Vector, path: str) -> Any:
    if len(odd := y[(y % 1 != 0) | (y < -(2**31)) | (y >= 2**31)]):
        raise ValueError(f"{path} has the label {odd[0]:g}, but classes are 32-bit integers. For regression use -s 3")
    if y.min() == y.max():
        raise ValueError(f"Every row of {path} has the label {y[0]:g}. A classifier needs two classes; -s 2 takes one")
    return y.astype(np.int64)


def _class_weights(weights: list[tuple[int, float]], y: Any) -> dict[int, float]:
    factors = dict.fromkeys(np.unique(y).tolist(), 1.0)
    for label, weight in weights:
        if label in factors:
            factors[label] *= weight
        else:
            warnings.warn(f"-w{label} has no effect, since no row has the label {label}", stacklevel=1)
    return factors


def _serials(X: Any, path: str) -> Indices:
    serials = X[:, :1].toarray().ravel()
    if len(bad := np.flatnonzero((serials < 1) | (serials >= X.shape[1]) | (serials % 1 != 0))):
        raise ValueError(
            f"With -t 4, each row must start with 0:serial_number, from 1 to {X.shape[1] - 1}; row {bad[0] + 1} of "
            f"{path} does not"
        )
    return serials.astype(np.intp)


def folds(training: Training, count: int) -> Splits:
    """Shuffled folds, stratified for a classifier, and the same in every run.

    As in LIBSVM, a class may have fewer rows than there are folds, and too many folds mean leave-one-out.
    """
    y = training.y
    if len(y) < 2:
        raise ValueError("Cross-validation needs at least 2 rows")
    order = np.random.RandomState(0).permutation(len(y))
    if is_classifier(training.model):
        order = order[y[order].argsort(kind="stable")]
    fold = order.argsort() % count
    return [(np.flatnonzero(fold != held), np.flatnonzero(fold == held)) for held in range(min(count, len(y)))]


def held_out_predictions(training: Training, count: int, arguments: Namespace) -> Vector:
    """Each row's prediction by the model that was fitted without its fold."""
    X, y, predicted = training.X, training.y, np.empty(len(training.y))
    for train, test in followed(folds(training, count), arguments, "Cross-validation", "folds"):
        model = clone(training.model).set_params(verbose=False)
        if is_classifier(model) and np.ptp(y[train]) == 0:
            predicted[test] = y[train[0]]
            continue
        known = X if training.serials is None else X[:, train]
        model.fit(known[train], y[train])
        if hasattr(model, "predict_proba"):
            predicted[test] = model.classes_[model.predict_proba(known[test]).argmax(axis=1)]
        else:
            predicted[test] = model.predict(known[test])
    return predicted


def fit_for_libsvm(training: Training, arguments: Namespace) -> Any:
    """The fitted model, with the order of labels, the probability model and the serial numbers of svm-train's."""
    model = clone(training.model).set_params(verbose=shows_progress(arguments))
    if is_classifier(model):
        model.set_params(probability=bool(arguments.probability)).fit(training.X, training.y)
        model.class_order_ = class_order(model.classes_, training.y)
    else:
        model.fit(training.X, training.y)
        if arguments.probability and isinstance(model, fastsvm.OneClassSVM):
            model.density_marks_ = density_marks(model.decision_function(training.X))
        elif arguments.probability:
            model.noise_scale_ = noise_scale(training.y - held_out_predictions(training, _NOISE_FOLDS, arguments))
    if training.serials is not None:
        model.support_ = training.serials[model.support_] - 1
    return model


@np.errstate(divide="ignore", invalid="ignore")
def regression_scores(predicted: Vector, y: Vector) -> dict[str, float]:
    """LIBSVM's two scores, by the names that it prints."""
    a, b = predicted - predicted.mean(), y - y.mean()
    return {
        "Mean squared error": np.square(predicted - y).mean(),
        "Squared correlation coefficient": (a @ b) ** 2 / (a @ a) / (b @ b),
    }
