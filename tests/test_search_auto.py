"""AutoSVC, and the examples that use the searches."""

import pickle
import runpy
import warnings
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.metrics import f1_score, fbeta_score, make_scorer, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fastsvm import SVC, AutoSVC, SearchStoppedWarning
from fastsvm.search import auto, budget, evaluator, folds, tuning
from fastsvm.search.threshold import Judge

EXAMPLES = Path(__file__).parent.parent / "examples"
RANDOM = np.random.default_rng(0)
HIDDEN = RANDOM.normal(size=(2600, 10))
X = HIDDEN * np.geomspace(1e-3, 1e3, 10) + 5
Y = (np.sin(2 * HIDDEN[:, 0]) + HIDDEN[:, 1] + 0.3 * RANDOM.normal(size=2600) > 1.3).astype(int)
TRAIN, FEW, TEST = slice(600), slice(200), slice(600, None)


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(tuning, "_POINTS", 2)


def test_it_beats_the_scaled_default_with_widths():
    model = AutoSVC(cv=3).fit(X[TRAIN], Y[TRAIN])
    default = make_pipeline(StandardScaler(), SVC(class_weight="balanced")).fit(X[TRAIN], Y[TRAIN])
    assert f1_score(Y[TEST], model.predict(X[TEST])) > f1_score(Y[TEST], default.predict(X[TEST])) + 0.05
    assert model.uses_widths_
    assert set(model.feature_relevances_.argsort()[-2:]) == {0, 1}
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.decision_function(X) > 0)


def test_it_keeps_one_width_where_all_features_count_alike():
    y = np.square(HIDDEN[:400]).sum(axis=1) > 12
    assert not AutoSVC(cv=3).fit(HIDDEN[:400], y).uses_widths_


@pytest.mark.usefixtures("short")
def test_the_threshold_follows_the_score_whichever_class_is_rare():
    words = np.where(Y, "active", "inactive")
    recalls = []
    for beta in (0.2, 5):
        model = AutoSVC(scoring=make_scorer(fbeta_score, beta=beta, pos_label="active"), cv=3).fit(X[FEW], words[FEW])
        recalls.append(recall_score(words[TEST], model.predict(X[TEST]), pos_label="active"))
    assert model.pos_label_ == "active"
    assert recalls[1] > max(0.85, recalls[0] + 0.2)


@pytest.mark.parametrize("scoring", ["f1", "accuracy", "roc_auc"])
def test_the_threshold_of_separable_values_is_in_the_gap(scoring):
    values = np.array([-3.0, -2, 1, 2, 4, 9])
    assert Judge.of(scoring, np.arange(2), values > 1.5, None).threshold(values) == 1.5


@pytest.mark.usefixtures("short")
def test_frames_with_categories_and_gaps_sparse_rows_and_many_classes():
    colour = pd.Series(np.where(Y[FEW], "red", "blue")).mask(RANDOM.random(200) < 0.05)
    frame = pd.DataFrame({"size": pd.Series(X[FEW, 3]).mask(RANDOM.random(200) < 0.1), "colour": colour})
    model = AutoSVC(cv=2).fit(frame, Y[FEW], sample_weight=1 + Y[FEW], groups=np.arange(200) // 4)
    assert model.score(frame, Y[FEW]) > 0.95
    assert model.predict(pd.DataFrame({"size": [np.nan, 5], "colour": ["green", "red"]}))[1] == 1
    rows, species = load_iris(return_X_y=True)
    assert AutoSVC(cv=2).fit(sparse.csr_array(rows), species).score(sparse.csr_array(rows), species) > 0.9


@pytest.mark.parametrize(("max_time", "finished"), [(200, True), (20, False)])
def test_max_time_leaves_time_for_the_final_model(monkeypatch, max_time, finished):
    readings = iter(range(10**6))
    for module in (auto, evaluator, folds):  # a second passes whenever anyone looks at the clock
        monkeypatch.setattr(module, "time", lambda: next(readings))
    with pytest.warns(SearchStoppedWarning, match="max_time"):
        model = AutoSVC(max_time=max_time, n_jobs=1).fit(X[TRAIN], Y[TRAIN])
    assert next(readings) <= max_time
    assert bool(model.cv_results_) == finished
    assert f1_score(Y[TEST], model.predict(X[TEST])) > 0.5


@pytest.mark.usefixtures("short")
def test_a_short_limit_is_met_on_a_sample(monkeypatch):
    now, fit = [0.0], SVC._fit_in_place

    def slow_fit(svm, X, y, weight, run):  # 100 s for 500 rows, and the search's own fits are free
        now[0] += (len(y) / 50) ** 2 * (run.stop is None)
        return fit(svm, X, y, weight, replace(run, started=perf_counter()))

    monkeypatch.setattr(SVC, "_fit_in_place", slow_fit)
    monkeypatch.setattr(budget, "perf_counter", lambda: now[0])
    monkeypatch.setattr(budget, "_FEW_ROWS", 500)
    with pytest.warns(SearchStoppedWarning, match=r"candidates on 50\d rows"):
        model = AutoSVC(max_time=800, cv=2).fit(X, Y)
    assert model.n_samples_used_ == pytest.approx(1000, rel=0.05)
    assert f1_score(Y, model.predict(X)) > 0.5


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, np.arange(200) == 0, "Class True has 1 sample"),
        ({}, np.zeros(200), "1 class"),
        pytest.param({"cv": 5}, np.arange(200) < 3, "none of class True", marks=pytest.mark.filterwarnings("ignore")),
        ({"scoring": ["f1"]}, Y[FEW], "scoring must be"),
        ({"scoring": "neg_log_loss"}, Y[FEW], "not from probabilities"),
        ({"scoring": f1_score}, Y[FEW], "make_scorer"),
        ({"scoring": "roc_auc"}, np.arange(200) % 3, "for two classes"),
        *[({}, pd.Series(["a", "b"] * 99 + ["a", gap], dtype=object), "missing labels") for gap in (None, pd.NA)],
        ({"max_time": "soon"}, Y[FEW], "max_time"),
    ],
)
def test_bad_input(options, y, message):
    with pytest.raises(ValueError, match=message):
        AutoSVC(**options).fit(X[FEW], y)


@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(monkeypatch):
    monkeypatch.setattr(tuning, "_POINTS", 1)
    monkeypatch.setattr(tuning, "_DESCENT", 1)
    reason = "repeated rows fall into different folds"
    expected = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    check_estimator(AutoSVC(cv=2, n_jobs=1), expected_failed_checks=expected)


def run_example(name, *arguments):
    runpy.run_path(str(EXAMPLES / name))["main"](list(map(str, arguments)))


@pytest.mark.usefixtures("short")
def test_adult_example(tmp_path, capsys):
    lines = []
    for hidden, rich in zip(HIDDEN[:200], Y, strict=False):
        work, hours = RANDOM.choice(["Private", "State-gov", "?"]), 40 + 20 * rich + round(3 * hidden[2])
        person = f"{40 + round(9 * hidden[1])}, {work}, 77516, Bachelors, 13, Divorced, Sales, Husband, White, Male"
        lines.append(f"{person}, 0, 0, {hours}, Cuba, {'>50K' if rich else '<=50K'}")
    (tmp_path / "adult.data").write_text("\n".join(lines) + "\n\n")
    run_example("adult.py", tmp_path / "adult.data", "--plot", tmp_path / "relevances.png")
    assert float(capsys.readouterr().out.split("AutoSVC: F = ")[1].split()[0]) > 0.8
    assert (tmp_path / "relevances.png").stat().st_size


def test_virtual_screening_example(tmp_path, capsys):
    table = pd.DataFrame(HIDDEN[:300, :3], columns=["MolWt", "MolLogP", "TPSA"]).assign(active=Y[:300])
    table.to_csv(tmp_path / "molecules.csv", index=False)
    run_example("virtual_screening.py", tmp_path / "molecules.csv", "--plot", tmp_path / "scores.png")
    assert float(capsys.readouterr().out.split("Held-out ROC AUC: ")[1].split()[0]) > 0.9
    assert (tmp_path / "scores.png").stat().st_size


def test_floats_in_a_column_of_objects_are_numbers_and_codes_survive_becoming_floats():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.normal(size=120), "code": pd.Categorical(random.integers(0, 3, 120))})
    y = (frame["size"] > 0) & (frame["code"] != 0)
    raw = frame.astype({"size": object})
    raw.loc[0, "size"] = None
    model = pickle.loads(pickle.dumps(AutoSVC(cv=2, random_state=0).fit(raw, y)))
    assert f1_score(y, model.predict(frame.assign(size=frame["size"] + 1e-6))) > 0.9
    assert_array_equal(model.decision_function(frame.astype(float)), model.decision_function(frame))


@pytest.mark.usefixtures("short")
@pytest.mark.parametrize(
    "form",
    [pd.DataFrame.copy, pd.DataFrame.to_numpy, lambda rows: rows.assign(word="a"), lambda rows: rows.values.tolist()],
)
def test_pandas_na_among_objects_is_a_gap(form):
    numbers = pd.DataFrame(X[FEW, :3], columns=list("abc"))
    numbers.loc[5, "a"] = np.nan
    objects = numbers.astype({"a": object})
    objects.loc[5, "a"] = pd.NA
    raw, clean = form(objects), form(numbers)
    found, expected = (AutoSVC(cv=2).fit(rows, Y[FEW]).decision_function(rows) for rows in (raw, clean))
    assert found == pytest.approx(expected)
    assert np.asarray(raw)[5, 0] is pd.NA


@pytest.mark.usefixtures("short")
def test_numbers_that_became_words_get_a_warning():
    frame = pd.DataFrame({"age": ["?", *X[1:200, 0].astype(str)], "size": X[FEW, 1]})
    with pytest.warns(UserWarning, match="Column 'age' has 199 different numbers"):
        model = AutoSVC(cv=2).fit(frame, Y[FEW])
    with pytest.raises(TypeError, match="fitted on a data frame with categories"):
        model.predict(frame.to_numpy())
    with warnings.catch_warnings(action="error"):
        AutoSVC(cv=2).fit(frame.astype({"age": "category"}), Y[FEW])


@pytest.mark.usefixtures("short")
def test_folds_from_masks_few_groups_and_weights():
    even = np.arange(200) % 2 == 0
    masks = [(even, ~even), (~even, even)]
    indices = [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in masks]
    assert len({AutoSVC(cv=cv).fit(X[FEW], Y[FEW]).best_score_ for cv in (masks, indices)}) == 1
    table = AutoSVC().fit(X[FEW], Y[FEW], groups=np.arange(200) % 3).cv_results_
    assert sum(name.startswith("split") for name in table) == 3
    with pytest.raises(ValueError, match="held-out rows of fold 0 all have a sample_weight of 0"):
        AutoSVC(cv=masks).fit(X[FEW], Y[FEW], sample_weight=even)


@pytest.mark.usefixtures("short")
def test_a_model_of_dense_rows_takes_sparse_ones():
    model = AutoSVC(cv=2).fit(X[FEW], Y[FEW])
    assert model.decision_function(sparse.csr_array(X[FEW])) == pytest.approx(model.decision_function(X[FEW]))


def test_a_fold_whose_actives_have_no_weight_is_named():
    even = np.arange(200) % 2 == 0
    model = AutoSVC(scoring="roc_auc", cv=[(~even, even)])
    with pytest.raises(ValueError, match=r"held-out rows of fold 0 have none of class 1.*positive sample_weight"):
        model.fit(X[FEW], Y[FEW], sample_weight=~even | (Y[FEW] == 0))


@pytest.mark.usefixtures("short")
def test_a_class_without_any_weight_is_not_missed_in_the_folds():
    rows, species = load_iris(return_X_y=True)
    assert set(AutoSVC(cv=2).fit(rows, species, sample_weight=species > 0).predict(rows)) == {1, 2}


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_among_the_groups_is_named(gap):
    with pytest.raises(ValueError, match="groups has missing labels"):
        AutoSVC().fit(X[FEW], Y[FEW], groups=pd.Series([gap, *"abcdefgh" * 25][:200], dtype=object))


def test_dates_can_be_groups():
    days = pd.Series(pd.date_range("2020-01-01", periods=4).date).repeat(50)
    assert AutoSVC(cv=2).fit(X[FEW], Y[FEW], groups=days).best_score_ > 0
