"""A model of either format, applied to rows from a file, with svm-predict's output."""

import os
import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor

from fastsvm.cli.options import followed
from fastsvm.estimators.base import BaseSVM
from fastsvm.io import load, load_libsvm
from fastsvm.io.archive import ARCHIVE_START
from fastsvm.io.data import with_width
from fastsvm.io.libsvm_probability import inlier_chances
from fastsvm.qp.arrays import Vector

_BATCH = 20_000  # rows between two steps of the progress bar


class Predictor:
    """The model of `fastsvm predict`."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments, path = arguments, arguments.model_file
        ours = False
        if os.path.isfile(path):  # a pipe can be read only once, and cannot hold an archive
            with open(path, "rb") as file:
                ours = file.read(len(ARCHIVE_START)) == ARCHIVE_START
        self.model = model = load(path) if ours else load_libsvm(path, zero_based=True)
        self.precomputed = getattr(model, "kernel", None) == "precomputed"
        self.zero_based = (arguments.zero_based or not ours) and not self.precomputed
        if isinstance(model, BaseSVM):
            model.set_params(n_jobs=arguments.threads)
        else:  # an AutoSVC
            prepare = model.best_estimator_.set_params(svc__n_jobs=arguments.threads)["prepare"]
            if hasattr(prepare, "transformers_"):
                raise ValueError(f"{path} was fitted on a data frame with categories, which a file of numbers lacks")
        vars(model).pop("feature_names_in_", None)  # a file has indices only
        self.has_chances = any(hasattr(model, name) for name in ("predict_proba", "noise_scale_", "density_marks_"))
        if arguments.probability and not self.has_chances:
            raise ValueError(f"{path} has no probabilities; train with -b 1")

    def predict(self, X: Any) -> tuple[Any, list[str]]:
        """The predictions for rows from `read_data`, and the lines of the output file."""
        model, X = self.model, self._aligned(X)
        if not self.arguments.probability or is_regressor(model):
            predicted = self._batched(model.predict, X)
            return predicted, _words(predicted)
        if is_classifier(model):
            order = getattr(model, "class_order_", np.arange(len(model.classes_)))
            labels, chances = model.classes_[order], self._batched(model.predict_proba, X)[:, order]
            heading, predicted = " ".join(["labels", *_words(labels)]), labels[chances.argmax(axis=1)]
        else:
            values = self._batched(model.decision_function, X)
            inlier = inlier_chances(values, model.density_marks_)
            heading, predicted = "label normal outlier", np.where(values >= 0, 1, -1)
            chances = np.column_stack([inlier, 1 - inlier])
        layout = " %g" * chances.shape[1]
        rows = zip(_words(predicted), chances.tolist(), strict=True)
        return predicted, [heading, *(word + layout % tuple(row) for word, row in rows)]

    def _batched(self, method: Any, X: Any) -> Any:
        starts = followed(range(0, X.shape[0], _BATCH), self.arguments, "Predicting", "batches", delay=1)
        batches = (X[start : start + _BATCH] for start in starts)
        return np.concatenate([method(batch.toarray() if self.precomputed else batch) for batch in batches])

    def _aligned(self, X: Any) -> Any:
        """X with the model's columns. An index that the model never saw is a feature that is 0 in all its vectors."""
        model, path = self.model, self.arguments.test_file
        if not self.zero_based:
            if X[:, :1].count_nonzero() and not self.precomputed:
                raise ValueError(f"{path} uses index 0; if that is the model's first feature, pass --zero-based")
            X = X[:, 1:]
        if self.precomputed:
            if X.shape[1] < (needed := model.support_.max(initial=0) + 1):
                raise ValueError(f"The model needs {needed} kernel values in each row, but {path} has {X.shape[1]}")
            return with_width(X, model.n_features_in_)
        if X[:, model.n_features_in_ :].count_nonzero():
            if isinstance(model, BaseSVM) and np.ndim(model.kernel_.gamma) == 0:
                model.support_vectors_ = with_width(sp.csr_array(model.support_vectors_), X.shape[1])
                model.n_features_in_ = X.shape[1]
            else:
                warnings.warn(f"{path} has features for which the model has no scale; they are ignored", stacklevel=1)
        return with_width(X, model.n_features_in_)

    def messages(self, predicted: Any, y: Vector) -> Iterator[str]:
        """What svm-predict prints. Scripts parse these lines, so their words are LIBSVM's."""
        if self.has_chances and not self.arguments.probability:
            yield "Model supports probability estimates, but disabled in prediction."
        if is_regressor(self.model):
            if self.arguments.probability:
                yield "Prob. model for test data: target value = predicted value + z,"
                yield f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={self.model.noise_scale_:g}"
            for name, score in regression_scores(predicted, y).items():
                yield f"{name} = {score:g} (regression)"
        elif predicted.dtype.kind in "biuf":  # a file's labels are numbers, so they say nothing about words
            right = np.count_nonzero(predicted == y)
            yield f"Accuracy = {100 * right / len(y):g}% ({right}/{len(y)}) (classification)"


def _words(values: Any) -> list[str]:
    return [f"{value:.17g}" if isinstance(value, (bool, float)) else str(value) for value in values.tolist()]


@np.errstate(divide="ignore", invalid="ignore")
def regression_scores(predicted: Vector, y: Vector) -> dict[str, float]:
    """LIBSVM's two scores, by the names that it prints."""
    a, b = predicted - predicted.mean(), y - y.mean()
    return {
        "Mean squared error": np.square(predicted - y).mean(),
        "Squared correlation coefficient": (a @ b) ** 2 / (a @ a) / (b @ b),
    }
