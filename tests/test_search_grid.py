"""GridSearchCV against scikit-learn's, over the same estimator."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, model_selection
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import fbeta_score, get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from fastsvm import SVC, SVR, GridSearchCV, NuSVC, NuSVR, OneClassSVM
from fastsvm.search.paths import Place, plan_paths
from fastsvm.search.scoring import Scorer

TOL = 1e-8
RANDOM = np.random.default_rng(0)
X, Y = make_classification(150, 6, n_informative=4, weights=[0.75], flip_y=0.05, random_state=0)
MANY = np.array(["ant", "bee", "cow", "doe"])[2 * (X[:, 0] > 0) + (X[:, 1] > 0)]
TARGET = np.sin(X[:, 0]) + X[:, 1] / 2
WEIGHT, GROUPS = RANDOM.integers(0, 4, 150), RANDOM.integers(0, 12, 150)
FRAME = pd.DataFrame(X, columns=list("abcdef"), index=RANDOM.permutation(150)).assign(word=MANY)
COSTS = {"C": [0.3, 3, 30]}
STEP_COSTS = {"svc__C": [0.3, 3]}


def svc(**params):
    return SVC(tol=TOL, **params)


class HalvesItsTrainingRows(StandardScaler):
    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X) / 2


def inspects_the_pipeline(model, X, y):
    return {"vectors": len(model[-1].support_), "accuracy": model.score(X, y), "raw": X[0, 0]}


def fewest_errors_last(results):
    return int(np.flatnonzero(results["rank_test_accuracy"] == 1)[-1])


def compare(estimator, grid, data=(X, Y), fit=None, **options):
    options = {"cv": 3} | options
    ours = GridSearchCV(estimator, grid, **options).fit(*data, **fit or {})
    theirs = model_selection.GridSearchCV(estimator, grid, **options).fit(*data, **fit or {})
    assert set(ours.cv_results_) == set(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, expected in theirs.cv_results_.items():
        if key.startswith("param_"):
            assert_array_equal(ours.cv_results_[key].mask, expected.mask)
            assert list(ours.cv_results_[key].compressed()) == list(expected.compressed())
        elif "_test_" in key or "_train_" in key:
            assert_allclose(ours.cv_results_[key], expected, atol=1e-5, err_msg=key)
    fitted = [{name for name in vars(search) if name.endswith("_")} for search in (ours, theirs)]
    assert fitted[0] == fitted[1] | {"stopped_"}
    if theirs.refit:
        assert ours.best_index_ == theirs.best_index_
        assert_array_equal(ours.predict(data[0]), theirs.predict(data[0]))
    return ours, theirs


ENCODE = make_column_transformer((OneHotEncoder(), ["word"]), remainder=StandardScaler())
CASES = {
    "costs and widths": (
        svc(),
        {"gamma": [0.05, 0.5], "class_weight": [{1: p, 0: n} for p in (1, 10, 100) for n in (0.1, 1)]},
        {"scoring": "roc_auc"},
    ),
    "words and lists of grids": (
        svc(),
        [{"kernel": ["linear", "poly"], "class_weight": [None, "balanced"]}, {"gamma": ["scale", "auto", 0.1]}, {}],
        {"scoring": make_scorer(fbeta_score, beta=2), "return_train_score": True},
    ),
    "indefinite": (svc(kernel="sigmoid", gamma=0.5), COSTS, {"scoring": "roc_auc"}),
    "squared hinge": (svc(loss="squared_hinge"), COSTS, {"cv": ShuffleSplit(2, random_state=0)}),
    "probabilities": (svc(probability=True, random_state=0), COSTS, {"scoring": "neg_log_loss"}),
    "many classes": (svc(class_weight="balanced"), COSTS, {"data": (X, MANY), "scoring": "f1_macro"}),
    "lists": (svc(), COSTS, {"data": (X.tolist(), Y.tolist())}),
    "sparse": (svc(), COSTS, {"data": (sparse.coo_matrix(X * (X > 0)), Y), "scoring": "average_precision"}),
    "precomputed": (svc(kernel="precomputed"), COSTS, {"data": (X @ X.T, Y), "return_train_score": True}),
    "callable kernel": (svc(kernel=lambda A, B: (1 + A @ B.T / 6) ** 2), COSTS, {}),
    "NuSVC": (NuSVC(tol=TOL), {"nu": [0.2, 0.3, 0.4]}, {"scoring": "roc_auc"}),
    "SVR": (SVR(tol=TOL), {"C": [1, 10], "epsilon": [0, 0.1, 0.3]}, {"data": (X, TARGET)}),
    "NuSVR": (NuSVR(tol=TOL), {"C": [1, 10], "nu": [0.2, 0.6]}, {"data": (X, TARGET)}),
    "OneClassSVM": (OneClassSVM(tol=TOL), {"nu": [0.1, 0.5]}, {"data": (X, 1 - 2 * Y), "scoring": "roc_auc"}),
    "no y": (
        OneClassSVM(tol=TOL),
        {"nu": [0.1, 0.5]},
        {"data": (X,), "scoring": lambda model, X: model.decision_function(X).mean()},
    ),
    "several metrics": (svc(), COSTS, {"scoring": ["f1", "roc_auc"], "refit": "f1"}),
    "no refit": (svc(), COSTS, {"scoring": {"a": "f1", "b": get_scorer("recall")}, "refit": False}),
    "callable refit": (svc(), COSTS, {"scoring": ("accuracy", "f1"), "refit": fewest_errors_last}),
    "groups": (svc(), COSTS, {"cv": GroupKFold(3), "fit": {"groups": GROUPS}}),
    "selection inside the folds": (
        make_pipeline(SelectKBest(), svc()),
        {"selectkbest__k": [1, 4]} | STEP_COSTS,
        {"scoring": "roc_auc"},
    ),
    "steps as parameters": (
        Pipeline([("scale", "passthrough"), ("svc", svc())]),
        {"scale": ["passthrough", MinMaxScaler()], "svc": [svc(), LogisticRegression()]} | STEP_COSTS,
        {},
    ),
    "frame": (make_pipeline(ENCODE, svc()), STEP_COSTS, {"data": (FRAME, pd.Series(Y, FRAME.index))}),
    "fit_transform unlike transform": (
        make_pipeline(HalvesItsTrainingRows(), svc()),
        STEP_COSTS,
        {"scoring": "roc_auc", "return_train_score": True},
    ),
    "scorer of the whole pipeline": (
        make_pipeline(StandardScaler(), svc()),
        STEP_COSTS,
        {"scoring": inspects_the_pipeline, "refit": "accuracy"},
    ),
    "weights for the steps": (
        make_pipeline(StandardScaler(), svc()),
        STEP_COSTS,
        {"fit": {"svc__sample_weight": WEIGHT, "standardscaler__sample_weight": 4 - WEIGHT}, "scoring": "roc_auc"},
    ),
    "not an SVM": (LogisticRegression(), COSTS, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_same_results_as_scikit_learn(case):
    estimator, grid, options = CASES[case]
    compare(estimator, grid, **options)


def test_sample_weights_reach_the_fit_and_the_scorer():
    model, splits = svc(class_weight="balanced"), list(KFold(3).split(X))
    search = GridSearchCV(make_pipeline("passthrough", model), STEP_COSTS, scoring="roc_auc", cv=splits)
    search.fit(X, Y, sample_weight=WEIGHT)
    train, test = splits[1]
    fitted = clone(model).set_params(C=3).fit(X[train], Y[train], WEIGHT[train])
    expected = get_scorer("roc_auc")(fitted, X[test], Y[test], sample_weight=WEIGHT[test])
    assert search.cv_results_["split1_test_score"][1] == pytest.approx(expected)
    with pytest.warns(UserWarning, match="does not take sample_weight"):
        GridSearchCV(model, COSTS, scoring=lambda model, X, y: 1.0).fit(X, Y, sample_weight=WEIGHT)


def test_metadata_routing():
    with config_context(enable_metadata_routing=True):
        model = svc().set_fit_request(sample_weight="cost")
        scorer = get_scorer("roc_auc").set_score_request(sample_weight=True)
        fit = {"cost": WEIGHT, "sample_weight": 4 - WEIGHT, "groups": GROUPS}
        compare(model, COSTS, fit=fit, scoring=scorer, cv=GroupKFold(3))
        compare(make_pipeline("passthrough", model), STEP_COSTS, fit=fit, scoring=scorer, cv=GroupKFold(3))
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        compare(make_pipeline(scaler, model), STEP_COSTS, fit=fit, scoring=scorer, cv=GroupKFold(3))


def test_failed_fits_follow_error_score():
    grid = {"nu": [0.2, 0.99, 0.3]}
    with pytest.warns(FitFailedWarning, match="3 fits failed out of"):
        ours, _ = compare(NuSVC(tol=TOL), grid, error_score=-1, scoring=["f1", "recall"], refit="f1")
    assert ours.cv_results_["mean_test_f1"][1] == -1
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        compare(NuSVC(tol=TOL), grid)
    with pytest.raises(ValueError, match="nu is infeasible"):
        GridSearchCV(NuSVC(), grid, error_score="raise").fit(X, Y)
    with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*nu is infeasible"):
        GridSearchCV(NuSVC(), {"nu": [0.99]}).fit(X, Y)
    with pytest.warns(UserWarning, match="Scoring failed"):
        compare(svc(), COSTS, scoring={"a": "accuracy", "b": lambda model, X, y: 1 / 0}, refit="a", error_score=0)


def test_fits_that_are_cut_short_start_cold_and_warn_once():
    model = SVC(max_iter=2, working_set_size=10)
    with pytest.warns(ConvergenceWarning) as caught:
        compare(model, COSTS, scoring="roc_auc")
    assert sum("9 of the 9 fits did not converge" in str(warning.message) for warning in caught) == 1


def test_a_fold_without_actives_is_named():
    order = Y.argsort()
    with pytest.warns(UserWarning, match="held-out rows of fold 0 have none of class 1, which has .* Stratified"):
        GridSearchCV(SVC(), COSTS, cv=KFold(5)).fit(X[order], Y[order])
    with (
        pytest.warns(FitFailedWarning),
        pytest.warns(UserWarning, match="training rows of fold 0 have none of class 1"),
    ):
        GridSearchCV(SVC(), COSTS, cv=KFold(3), error_score=0).fit(X[order[::-1]], Y[order[::-1]])


def peak_at(C, weight):
    return lambda model, X, y: -(np.log(model.C / C) ** 2) - np.log(model.class_weight[1] / weight) ** 2


def test_refinement_closes_in_and_leaves_the_range():
    grid = {"C": [0.1, 1, 10], "class_weight": [{0: 1, 1: 1}, {0: 1, 1: 4}], "gamma": [0.1]}
    search = GridSearchCV(SVC(), grid, scoring=peak_at(1.8, 60), refine=3, cv=2).fit(X, Y)
    assert search.best_params_["C"] == pytest.approx(1.8, rel=0.05)
    assert search.best_params_["class_weight"] == {0: 1, 1: 64}
    assert set(search.cv_results_["param_gamma"]) == {0.1}
    assert len(set(map(str, search.cv_results_["params"]))) == len(search.cv_results_["params"])


def test_paths_change_one_parameter_by_one_notch():
    grid = list(model_selection.ParameterGrid({"gamma": [1, 2], "C": [4, 1, 2], "epsilon": [1, 2], "degree": [2, 3]}))
    places = [Place.of(params, "") for params in grid]
    paths = plan_paths(places, 1)
    assert sorted(index for path in paths for index in path) == list(range(24))
    assert len(paths) == 4
    assert_allclose([places[a].distance(places[b]) for path in paths for a, b in pairwise(path)], np.log(2))
    assert len(plan_paths(places, 7)) == 7


def test_warm_starts_save_steps():
    def steps(model, X, y):
        return model.report_.inner_iterations

    grid = {"C": np.geomspace(1, 2, 12)}
    searches = (search(SVC(), grid, scoring=steps, cv=2) for search in (GridSearchCV, model_selection.GridSearchCV))
    warm, cold = (search.fit(X, Y).cv_results_["mean_test_score"].sum() for search in searches)
    assert warm < 0.8 * cold


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"refine": -1}, "refine must be"),
        ({"max_time": -1}, "max_time"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"error_score": "ignore"}, "error_score"),
        ({"refit": 2.5}, "refit must be"),
        ({"scoring": ["f1", "recall"]}, "refit must be one of"),
        ({"scoring": ["f1", "recall"], "refit": False, "refine": 1}, "refit must name"),
        ({"scoring": lambda model, X, y: "good"}, "must return a number"),
        ({"param_grid": {"cost": [1]}}, "Invalid parameter 'cost'"),
        ({"param_grid": []}, "no candidates"),
        ({"cv": []}, "no folds"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        GridSearchCV(SVC(), **{"param_grid": COSTS} | options).fit(X, Y)


@pytest.mark.parametrize("names", [[0, 1], ["z", "a"]])
def test_roc_auc_with_weights_and_tied_values(names):
    rows, labels = X[:, :2].round(), np.take(names, Y)
    model = svc(class_weight="balanced").fit(rows, labels)
    for params in ({}, {"sample_weight": WEIGHT}):
        found = Scorer.of(model, "roc_auc", "raise")(model, rows, labels, params, [])
        assert found == pytest.approx(get_scorer("roc_auc")(model, rows, labels, **params), abs=1e-12)


def test_splits_may_be_masks():
    compare(svc(), COSTS, (X.tolist(), Y.tolist()), cv=[(GROUPS < 8, GROUPS >= 8)])


def test_earlier_steps_are_fitted_once_per_fold_and_setting():
    fits = []

    class Counting(StandardScaler):
        def fit(self, X, y=None):
            fits.append(self.with_std)
            return super().fit(X, y)

    model = make_pipeline(Counting(), svc())
    grid = {"svc__C": [0.3, 1, 3], "svc__gamma": [0.1, 1]}
    GridSearchCV(model, grid, cv=3, n_jobs=1, refit=False, refine=1).fit(X, Y)
    assert len(fits) == 3
    compare(model, grid | {"counting__with_std": [True, False]})


def test_refinement_by_no_metric_fails_before_any_fit():
    with pytest.raises(ValueError, match="refit must name the one to refine by"):
        GridSearchCV(SVC(), COSTS, refine=1, scoring=["f1", "accuracy"], refit=False).fit(X, Y)


@pytest.mark.parametrize(
    "grid", [{"class_weight": [{1: 10}, {1: 100}, {1: 1000}], "gamma": [0.1, 1]}, {"gamma": [0.1, 0.11, 0.2, 1]}]
)
def test_scored_values_are_within_tol_when_work_is_carried_along(grid):
    rows, labels = make_classification(1200, 6, weights=[0.95], random_state=0)

    def spread(model, X, y):
        return np.abs(model.decision_function(X)).mean()

    ours = GridSearchCV(SVC(tol=1e-4), grid, scoring=spread, cv=2, refit=False).fit(rows, labels)
    theirs = model_selection.GridSearchCV(svc(), grid, scoring=spread, cv=2, refit=False).fit(rows, labels)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-3)


def test_refinement_leaves_a_plateau_by_every_edge():
    search = GridSearchCV(SVC(), {"C": [1e-4, 1e-3, 1e-2]}, scoring="f1", refine=2, cv=2).fit(X, Y)
    assert not search.cv_results_["mean_test_score"][:3].any()
    assert search.best_params_ == {"C": 1}
    assert search.best_score_ > 0.3

    def cliff(model, X, y):
        return model.gamma > 5

    grid = {"C": [1, 10, 100], "gamma": [0.01, 0.1, 1]}
    assert GridSearchCV(SVC(), grid, scoring=cliff, refine=1, cv=2).fit(X, Y).best_params_ == {"C": 10, "gamma": 10}


@pytest.mark.parametrize(
    ("model", "name"), [(SVC(), "sample_weight"), (make_pipeline(StandardScaler(), SVC()), "svc__sample_weight")]
)
def test_weights_that_happen_to_fit_a_fold_are_refused(model, name):
    with pytest.raises(ValueError, match=f"but X has {len(Y)} rows"):
        GridSearchCV(model, {}, cv=2, refit=False).fit(X, Y, **{name: np.ones(len(Y) // 2)})


def test_one_weight_for_all_rows_is_scored():
    weighted = GridSearchCV(SVC(), {"C": [1]}, cv=2).fit(X, Y, sample_weight=2.0)
    assert weighted.best_score_ == pytest.approx(GridSearchCV(SVC(), {"C": [2]}, cv=2).fit(X, Y).best_score_)


def test_a_fold_without_rows_is_named():
    with pytest.raises(ValueError, match="Fold 0 of cv has no held-out rows"):
        GridSearchCV(SVC(), COSTS, cv=[(np.arange(len(Y)), [])]).fit(X, Y)
