"""Fit and cross-validate as svm-train does."""

from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

import fastsvm
from fastsvm.cli.options import followed, shows_progress
from fastsvm.cli.training import Training
from fastsvm.io.libsvm import class_order
from fastsvm.io.libsvm_probability import density_marks, noise_scale
from fastsvm.qp.arrays import Indices, Vector

_NOISE_FOLDS = 5


def folds(training: Training, count: int) -> list[tuple[Indices, Indices]]:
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
