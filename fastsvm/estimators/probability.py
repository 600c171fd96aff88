"""Class probabilities: a sigmoid per pair, fitted to cross-validated values, and a coupling of the pairs.

The sigmoid is Platt's (1999). The coupling is the second method of Wu, Lin and Weng (2004).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from fastsvm.estimators.formulations import Formulation
from fastsvm.estimators.one_vs_one import Pairs, class_pairs
from fastsvm.estimators.training import Fit, Task, Trainer
from fastsvm.qp.arrays import Indices, Matrix, Vector

FOLDS = 5
_LEAST = 1e-7  # LIBSVM's floor on a pair's probability


def deal_folds(pairs: Pairs, random: np.random.RandomState) -> Indices:
    """Each row's fold. Dealing the shuffled classes in turn stratifies every pair at once, however small a class."""
    order = np.concatenate([random.permutation(members) for members in pairs.members])
    folds = np.zeros(len(pairs.labels), dtype=np.intp)
    folds[order] = np.arange(len(order)) % FOLDS
    return folds


def calibrate(
    trainer: Trainer, formulation: Formulation, pairs: Pairs, fits: Sequence[Fit], folds: Indices, repeats: Vector
) -> Matrix:
    """The sigmoid's A and B for each task of `pairs`. Each fold starts from its pair's fit on all rows.

    `repeats` are the sample weights alone: class weights move the boundary, but not how often a class occurs.
    """
    held = np.array([np.bincount(folds[members], minlength=FOLDS) for members in pairs.members])
    left = pairs.counts[:, None] - held
    first, second = pairs.first[pairs.fitted], pairs.second[pairs.fitted]
    wanted = np.argwhere((left[first] > 0) & (left[second] > 0) & (held[first] + held[second] > 0))

    def fold_task(number: int) -> Task:
        index, fold = wanted[number]
        whole = pairs.task(index)
        train = folds[whole.rows] != fold
        start = fits[index].coef_on(whole.rows)[train]
        return Task(whole.rows[train], whole.y[train], whole.weight[train], start, held_out=whole.rows[~train])

    sizes = (left[first] + left[second])[tuple(wanted.T)].tolist()
    fold_fits = dict(zip(map(tuple, wanted.tolist()), trainer.fit_all(formulation, sizes, fold_task), strict=True))
    sigmoids = np.empty((len(fits), 2))
    for index, fit in enumerate(fits):
        whole = pairs.task(index)
        fold_of, values = folds[whole.rows], np.empty(len(whole.rows))
        for fold in range(FOLDS):
            inside = fold_of == fold
            if (index, fold) in fold_fits:
                values[inside] = fold_fits[index, fold].held_out_values
            elif inside.any():  # it holds a class's only row, so the fit on all rows has to stand in
                kernel, rows = trainer.kernel, whole.rows[inside]
                values[inside] = kernel.apply(rows, fit.support, fit.coef) + fit.intercept
        sigmoids[index] = fit_sigmoid(values, whole.y > 0, repeats[whole.rows])
    return sigmoids


def sigmoid_targets(positive: np.ndarray, weight: Vector) -> Vector:
    """Targets just inside 0 and 1, which keep the sigmoid's slope finite when the values separate the classes."""
    return np.where(positive, 1 - 1 / (weight[positive].sum() + 2), 1 / (weight[~positive].sum() + 2))


def fit_sigmoid(values: Vector, positive: np.ndarray, weight: Vector) -> Vector:
    """The A and B for which 1 / (1 + exp(A·value + B)) best predicts `positive`, by Newton's method."""
    positives, negatives = weight[positive].sum(), weight[~positive].sum()
    target = sigmoid_targets(positive, weight)
    share, scale = weight / weight.sum(), np.abs(values).max() or 1.0
    design = np.array([values / scale, np.ones(len(values))])

    def loss(point: Vector) -> float:
        z = point @ design
        return share @ (np.logaddexp(0, z) - (1 - target) * z)

    point = np.array([0.0, np.log((negatives + 1) / (positives + 1))])
    lowest = loss(point)
    for _ in range(100):
        chance = expit(-point @ design)
        gradient = design @ (share * (target - chance))
        hessian = (design * (share * chance * (1 - chance))) @ design.T + 1e-14 * np.eye(2)
        step = np.linalg.solve(hessian, -gradient)
        if -gradient @ step < 1e-14:
            break
        while (reached := loss(point + step)) > lowest:
            step /= 2
        point, lowest = point + step, reached
    return point / [scale, 1]


def couple(values: Matrix, A: Vector, B: Vector, present: np.ndarray) -> Matrix:
    """Class probabilities from the values of all pairs. Classes that are not `present` get 0.

    With rᵢⱼ the chance of class i against j, minimise Σ(rⱼᵢpᵢ − rᵢⱼpⱼ)² = 2pᵀQp subject to Σp = 1. At the solution Qp
    is constant, so p is a multiple of (Q + 11ᵀ)⁻¹1, and it is non-negative of itself.
    """
    first, second = class_pairs(len(present))
    used, classes = present[first] & present[second], int(present.sum())
    chance = expit(-(values[:, used] * A[used] + B[used])).clip(_LEAST, 1 - _LEAST)
    first, second = class_pairs(classes)
    against = np.zeros((len(values), classes, classes))
    against[:, first, second], against[:, second, first] = chance, 1 - chance
    system = 1 - against * against.transpose(0, 2, 1)
    system[:, range(classes), range(classes)] += np.square(against).sum(axis=1)
    solved = np.linalg.solve(system, np.ones((len(values), classes, 1)))[..., 0].clip(min=0)
    probabilities = np.zeros((len(values), len(present)))
    probabilities[:, present] = solved / solved.sum(axis=1, keepdims=True)
    return probabilities
