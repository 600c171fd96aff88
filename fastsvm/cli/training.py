"""From svm-train's options to an unfitted estimator and its data."""

import warnings
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

import fastsvm
from fastsvm.cli.files import read_rows
from fastsvm.cli.options import ESTIMATORS, KERNELS
from fastsvm.qp.arrays import Indices, Vector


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
