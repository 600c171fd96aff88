"""Where a search without a grid starts: the SVM's own parameters, with "scale" and "balanced" worked out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from fastsvm.estimators.base import BaseSVM
from fastsvm.estimators.inputs import training_data
from fastsvm.estimators.parameters import check_parameters
from fastsvm.estimators.weights import class_weights, sample_weights
from fastsvm.kernels.data import as_rows
from fastsvm.kernels.definition import WITH_GAMMA, define
from fastsvm.qp.arrays import Vector
from fastsvm.search.axes import Axis, coordinates, is_continuous, last_step
from fastsvm.search.folds import Fold, Job


@dataclass(frozen=True, eq=False)
class Outset:
    """The SVM on the training rows of the first fold.

    Attributes
    ----------
    prefix
        What the names of its parameters start with.
    X
        Its input.
    gamma
        One number or one per feature, or None for a kernel that has none.
    totals
        Each class's sample weight.
    values
        Those of its continuous parameters that are positive numbers, and every class's weight, even if that is 0.
    """

    prefix: str
    svm: Any
    X: Any
    gamma: float | Vector | None
    totals: dict[Any, float]
    values: dict[Axis, float]

    @classmethod
    def of(cls, job: Job) -> "Outset":
        """Fit the earlier steps of a Pipeline, but not the SVM."""
        model = clone(job.estimator)
        prefix, svm = last_step(model)
        if not isinstance(svm, BaseSVM):
            raise TypeError(
                f"This search needs one of fastsvm's estimators, or a Pipeline that ends in one, not {svm!r}"
            )
        check_parameters(vars(svm), type(svm).__name__)
        train = Fold(job, 0).prepare(model, prefix, {}).train
        X, y = training_data(clone(svm), train.X, train.y)
        weight = sample_weights(train.weight, X.shape[0])
        params, gamma, totals = svm.get_params(), None, {}
        if svm.kernel in WITH_GAMMA:
            gamma = define(as_rows(X), svm.kernel, svm.gamma, svm.degree, svm.coef0, weight).gamma
        params["gamma"] = gamma
        if is_classifier(svm):
            classes, labels = np.unique(y, return_inverse=True)
            factors = class_weights(params["class_weight"], classes, labels, weight)
            params["class_weight"] = dict(zip(classes.tolist(), factors.tolist(), strict=True))
            sums = zip(classes.tolist(), np.bincount(labels, weight).tolist(), strict=True)
            totals = {label: total for label, total in sums if total}
        point = coordinates({prefix + name: value for name, value in params.items()})
        values = {axis: float(value) for axis, value in point.items() if len(axis) > 1 or is_continuous(axis, value)}
        return cls(prefix, svm, X, gamma, totals, values)
