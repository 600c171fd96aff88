"""The pattern search, the widths and their gradient, and the plots."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsvm import SVC, SVR, GridSearchCV, NuSVC, PatternSearchCV, WidthSearchCV
from fastsvm.search import plot_relevances, plot_scores
from fastsvm.search.folds import Rows
from fastsvm.search.gradient import loss_and_gradient

RANDOM = np.random.default_rng(0)
ALL = RANDOM.normal(size=(900, 8))
SIGNAL = np.sin(2 * ALL[:, 0]) + ALL[:, 1] + 0.2 * RANDOM.normal(size=900)  # the other six columns are noise
X, Y, TARGET = ALL[:300], (SIGNAL[:300] > 1).astype(int), SIGNAL[:300]


def test_pattern_search_finds_a_peak_within_its_budget():
    def peak(model, X, y):
        return -np.square(np.log([model.C / 30, model.gamma / 0.02, model.class_weight[1] / 7])).sum()

    search = PatternSearchCV(SVC(), scoring=peak, cv=2, max_evaluations=70).fit(X[:60], Y[:60])
    best = search.best_params_
    assert_allclose([best["C"], best["gamma"], best["class_weight"][1]], [30, 0.02, 7], rtol=0.2)
    assert len(set(map(str, search.cv_results_["params"]))) == len(search.cv_results_["params"]) <= 70
    assert len(search.set_params(max_evaluations=5).fit(X[:60], Y[:60]).cv_results_["params"]) == 5


def test_pattern_search_leaves_a_plateau_and_keeps_to_its_bounds():
    model = make_pipeline(StandardScaler(), SVC(C=1e-3, class_weight={0: 2}))
    bounds = {"svc__C": (1e-3, 50), "svc__class_weight": {1: (1, 3)}}
    search = PatternSearchCV(model, bounds, scoring="f1", cv=3, max_evaluations=20).fit(X, Y)
    assert search.cv_results_["mean_test_score"][0] == 0
    assert search.best_score_ > 0.6
    for params in search.cv_results_["params"]:
        assert 1e-3 <= params["svc__C"] <= 50
        assert 1 <= params["svc__class_weight"][1] <= 3
        assert params["svc__class_weight"][0] == 2


@pytest.mark.parametrize(
    ("model", "y", "names"),
    [
        (SVR(), TARGET, {"C", "gamma", "epsilon"}),
        (SVC(kernel="linear"), Y + (TARGET > 0), {"C"}),
        (NuSVC(nu=0.1, class_weight="balanced"), Y, {"nu", "gamma", "class_weight"}),
    ],
)
def test_default_bounds_follow_the_estimator(model, y, names):
    search = PatternSearchCV(model, cv=2, max_evaluations=4).fit(X, y)
    assert set(search.best_params_) == names


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "model",
    [SVC(class_weight={1: 3}), SVC(loss="squared_hinge"), SVR(epsilon=0.2)],
    ids=["hinge", "squared hinge", "SVR"],
)
def test_gradient_matches_finite_differences(model, container):
    random = np.random.default_rng(1)
    rows, y, weight = (
        X[:, :3] * (abs(X[:, :3]) > 0.3),
        Y if is_classifier(model) else TARGET,
        random.integers(0, 3, 300),
    )
    train, test = (Rows(container(rows[part]), y[part], weight[part]) for part in (np.r_[:150, :10], np.r_[150:300]))

    def at(logs):
        svm = clone(model).set_params(C=np.exp(logs[0]), gamma=np.exp(logs[1:]), tol=1e-11)
        return loss_and_gradient(svm.fit(train.X, train.y, train.weight), train, test)

    point, step = np.log([2, 0.5, 0.2, 0.1]), 1e-4
    expected = [(at(point + move)[0] - at(point - move)[0]) / (2 * step) for move in step * np.eye(4)]
    assert_allclose(at(point)[1], expected, rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_huge_column_does_not_drown_the_gradient(container):
    def gradient(offset):
        rows = X[:, :3] + np.outer(offset, [0, 0, 1])
        train, test = (Rows(container(rows[part]), Y[part], None) for part in (np.r_[:150], np.r_[150:300]))
        return loss_and_gradient(SVC(gamma=0.3, tol=1e-8).fit(train.X, train.y), train, test)[1]

    assert_allclose(gradient(np.full(300, 1e9)), gradient(np.zeros(300)), rtol=1e-3, atol=1e-8)
    apart = np.arange(300) % 3 == 0  # no centre helps, so this width's derivative is given up and the others stand
    assert_allclose(gradient(1e9 * apart), gradient(100 * apart) * [1, 1, 1, 0], rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize("model", [SVC(), SVR()], ids=["SVC", "SVR"])
def test_widths_find_the_relevant_features(model):
    y = SIGNAL > 0 if is_classifier(model) else SIGNAL
    search = WidthSearchCV(make_pipeline(StandardScaler(), model), cv=3, max_evaluations=12).fit(10 * X, y[:300])
    assert search.feature_relevances_[:2].sum() > 0.8
    assert search.feature_relevances_.sum() == pytest.approx(1)
    assert_allclose(search.best_estimator_[-1].gamma, search.gamma_)
    assert len(search.cv_results_["mean_loss"]) <= 12
    assert (
        search.best_estimator_.score(10 * ALL[300:], y[300:]) > model.fit(X, y[:300]).score(ALL[300:], y[300:]) + 0.04
    )


def test_shrinkage_holds_the_widths_together_and_a_feature_stays_off():
    model = SVC(gamma=np.r_[np.full(7, 0.1), 0])
    free, held = (WidthSearchCV(model, cv=2, max_evaluations=8, shrinkage=s).fit(X, Y).gamma_ for s in (0, 300))
    assert free[-1] == held[-1] == 0
    assert np.log(held[:-1]).std() < np.log(free[:-1]).std() / 3


@pytest.mark.parametrize(
    ("search", "y", "message"),
    [
        (PatternSearchCV(SVC(), {"C": (0, 1)}), Y, "bounds of C"),
        (PatternSearchCV(SVC(), {"C": [1, 10, 100]}), Y, "bounds of C"),
        (PatternSearchCV(SVC(), [{"C": (1, 10)}]), Y, "one dict"),
        (PatternSearchCV(SVC(), {"class_weight": (1, 10)}), Y, "a dict by class"),
        (WidthSearchCV(type("Other", (Pipeline,), {})([("svc", SVC())])), Y, "not a subclass"),
        (PatternSearchCV(SVC(), {}), Y, "no parameters"),
        (PatternSearchCV(SVC(), max_evaluations=0), Y, "max_evaluations"),
        (PatternSearchCV(LogisticRegression()), Y, "one of fastsvm's estimators"),
        (WidthSearchCV(SVC(kernel="linear")), Y, "kernel='rbf'"),
        (WidthSearchCV(NuSVC()), Y, "an SVC or an SVR"),
        (WidthSearchCV(SVC(), shrinkage=-1), Y, "shrinkage"),
        (WidthSearchCV(SVC()), np.arange(300) % 3, "has 3 class"),
        pytest.param(
            WidthSearchCV(SVC(), cv=KFold(3)),
            np.sort(Y),
            "fold 0 have none of class 1",
            marks=pytest.mark.filterwarnings("ignore"),
        ),
    ],
)
def test_bad_options(search, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        search.fit(X, y)


@pytest.fixture
def ax():
    return pytest.importorskip("matplotlib.figure").Figure().subplots()


def test_plot_of_a_grid_has_the_best_score_over_the_rest(ax):
    grid = {"C": [1, 10, 100], "class_weight": [{1: 1}, {1: 5}], "kernel": ["rbf", "poly"]}
    search = GridSearchCV(SVC(), grid, cv=2).fit(X, Y)
    plot_scores(search, "C", "class_weight[1]", ax=ax)
    assert_allclose(ax.images[0].get_array(), search.cv_results_["mean_test_score"].reshape(3, 2, 2).max(axis=2).T)
    assert "best over kernel" in ax.get_title()
    with pytest.raises(ValueError, match="must be among"):
        plot_scores(search, "gamma")


def test_plots_of_a_curve_and_of_scattered_points(ax):
    search = PatternSearchCV(SVC(), {"C": (0.1, 100), "gamma": (0.01, 1)}, cv=2, max_evaluations=7).fit(X, Y)
    assert len(plot_scores(search, ax=ax).collections[0].get_offsets()) == 7
    curve = plot_scores(search, "C", ax=ax.figure.add_subplot()).lines[0]
    assert max(curve.get_ydata()) == search.best_score_


def test_plot_of_relevances_names_the_columns(ax):
    search = WidthSearchCV(SVR(), cv=2, max_evaluations=5).fit(pd.DataFrame(X, columns=list("abcdefgh")), TARGET)
    plot_relevances(search, top=2, ax=ax)
    assert {label.get_text() for label in ax.get_yticklabels()} == {"a", "b"}


def test_bounds_for_a_class_that_does_not_exist():
    with pytest.raises(ValueError, match=r"class '1', but the classes are \[0, 1\]"):
        PatternSearchCV(SVC(), {"class_weight": {"1": (1, 5)}}).fit(X, Y)


@pytest.mark.parametrize(("model", "y"), [(SVC(), Y), (make_pipeline(StandardScaler(), SVR()), TARGET)])
@pytest.mark.filterwarnings("ignore:The held-out rows")
def test_a_fold_without_weight_is_named(model, y):
    with pytest.raises(ValueError, match="held-out rows of fold 2 all have a sample_weight of 0"):
        WidthSearchCV(model, cv=KFold(3)).fit(X, y, sample_weight=np.arange(300) < 200)


def test_a_fold_without_weight_is_named_when_the_weights_have_an_alias():
    with config_context(enable_metadata_routing=True):
        svr = SVR().set_fit_request(sample_weight="trust").set_score_request(sample_weight=False)
        model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), svr)
        with pytest.raises(ValueError, match="held-out rows of fold 2 all have a sample_weight of 0"):
            WidthSearchCV(model, cv=KFold(3)).fit(X, TARGET, trust=np.arange(300) < 200)


def test_a_fold_whose_actives_have_no_weight_is_named():
    weight, words = (np.arange(300) < 200) | (Y == 0), "held-out rows of fold 2 have none of class 1"
    with pytest.warns(UserWarning, match=words), pytest.raises(ValueError, match=words):
        WidthSearchCV(SVC(), cv=KFold(3)).fit(X, Y, sample_weight=weight)


def test_pattern_search_keeps_a_class_weight_of_zero():
    model = SVC(class_weight={0: 1, 1: 1, 2: 0})
    search = PatternSearchCV(model, {"class_weight": {1: (1, 4)}}, max_evaluations=2, cv=2).fit(X, Y + (TARGET > 0))
    assert search.best_params_["class_weight"][2] == 0
    assert 2 not in search.predict(X)


@pytest.mark.parametrize("search", [PatternSearchCV, WidthSearchCV])
def test_routed_weights_reach_the_end_of_a_pipeline(search):
    def scores(model, scoring):
        fitted = search(model, scoring=scoring, cv=2, max_evaluations=3).fit(X, Y, sample_weight=1 + np.arange(300) % 3)
        return fitted.cv_results_["mean_test_score"]

    plain = scores(make_pipeline(StandardScaler(), SVC()), "roc_auc")
    with config_context(enable_metadata_routing=True):
        steps = StandardScaler().set_fit_request(sample_weight=False), SVC().set_fit_request(sample_weight=True)
        routed = scores(make_pipeline(*steps), get_scorer("roc_auc").set_score_request(sample_weight=True))
    assert_allclose(routed, plain, atol=1e-3)


def test_widths_without_a_best_have_losses_but_no_relevances():
    search = WidthSearchCV(SVC(), cv=2, max_evaluations=2, scoring=["f1", "recall"], refit=False).fit(X, Y)
    assert np.isfinite(search.cv_results_["mean_loss"]).tolist() == [True, True]
    with pytest.raises(TypeError, match="has no relevances"):
        plot_relevances(search)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_without_any_score_there_is_no_best():
    X, y = np.arange(20.0)[:, None], np.arange(20) % 2
    with pytest.raises(ValueError, match="none is the best"):
        PatternSearchCV(SVC(), scoring=lambda *_: np.nan, max_evaluations=3).fit(X, y)
