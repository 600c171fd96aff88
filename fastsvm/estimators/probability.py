"""Class probabilities: a sigmoid per pair, fitted to cross-validated values, and a coupling of the pairs.

The sigmoid is Platt's (1999). The coupling is the second method of Wu, Lin and Weng (2004).
"""

import numpy as np
from scipy.special import expit

from fastsvm.estimators._sigmoid import fit_each
from fastsvm.estimators.one_vs_one import Pairs, class_pairs
from fastsvm.estimators.tournament import Folds, Tournament
from fastsvm.qp.arrays import Indices, Matrix, Vector

FOLDS = 5
_LEAST = 1e-7  # LIBSVM's floor on a pair's probability


def deal_folds(pairs: Pairs, random: np.random.RandomState) -> Indices:
    """Each row's fold. Dealing the shuffled classes in turn stratifies every pair at once, however small a class."""
    order = np.concatenate([random.permutation(pairs.members(label)) for label in range(len(pairs.counts))])
    folds = np.zeros(len(pairs.labels), dtype=np.intp)
    folds[order] = np.arange(len(order)) % FOLDS
    return folds


def calibrate(whole: Tournament, fold_of: Indices, repeats: Vector) -> Matrix:
    """The sigmoid's A and B for each game of `whole`, the fit on all rows, from which the folds start.

    `repeats` are the sample weights alone: class weights move the boundary, but not how often a class occurs.
    """
    pairs, classes = whole.pairs, len(whole.pairs.counts)
    cells = (pairs.labels * FOLDS + fold_of)[pairs.by_class]
    held = np.bincount(cells, minlength=classes * FOLDS).reshape(classes, FOLDS)
    others = held < pairs.counts[:, None]  # a fold that holds a class's only row cannot be left out
    first, second = pairs.first[whole.games], pairs.second[whole.games]
    game, judged = (held[first] + held[second]).nonzero()
    if whole.trainer.bar is not None:  # a pair of fewer rows than folds leaves some empty
        whole.trainer.bar.skip(FOLDS * len(whole.games) - len(game))
    folds = Folds(fold_of, judged, (others[first] & others[second])[game, judged])
    values = Tournament(whole.trainer, whole.formulation, pairs, whole.games[game], folds).play(whole.table).table
    rows, lines, side = pairs.sides(whole.games)
    weight, edges = repeats[rows], side.searchsorted(2 * np.arange(len(whole.games) + 1))
    return fit_each(values[lines, rows], _targets(side, weight), weight, edges)


def _targets(side: Indices, weight: Vector) -> Vector:
    """The even sides are positive."""
    inside = 1 / (np.bincount(side, weight) + 2)
    inside[::2] = 1 - inside[::2]
    return inside[side]


def sigmoid_targets(positive: np.ndarray, weight: Vector) -> Vector:
    """Targets just inside 0 and 1, which keep the sigmoid's slope finite when the values separate the classes."""
    return _targets((~positive).astype(np.intp), weight)


def fit_sigmoid(values: Vector, positive: np.ndarray, weight: Vector) -> Vector:
    """The A and B for which 1 / (1 + exp(A·value + B)) best predicts `positive`."""
    return fit_each(values, sigmoid_targets(positive, weight), weight, np.array([0, len(values)], np.intp))[0]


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
