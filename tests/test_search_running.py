"""Threads, processes and clusters; the progress bar; and searches that are stopped."""

import os
import threading

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import check_estimator

from fastsvm import SVC, GridSearchCV, PatternSearchCV, SearchStoppedWarning
from fastsvm.runtime import thread_count
from fastsvm.search import evaluator, folds

X, Y = make_classification(200, 6, weights=[0.7], flip_y=0.05, random_state=0)
GRID = {"C": [0.1, 0.3, 1, 3, 10], "gamma": [0.03, 0.3]}


def search(**options):
    return GridSearchCV(SVC(tol=1e-8), GRID, **{"scoring": "roc_auc", "cv": 3} | options)


def scores(search):
    return search.fit(X, Y).cv_results_["mean_test_score"]


def test_threads_and_processes_agree_with_one_job():
    alone = scores(search(n_jobs=1))
    assert_allclose(scores(search()), alone)
    with parallel_config(backend="loky"):
        assert_allclose(scores(search(n_jobs=2)), alone)


@pytest.mark.skipif(thread_count(None) < 2, reason="needs two cores")
def test_fits_run_side_by_side_and_share_the_cores():
    meeting = threading.Barrier(2, timeout=20)

    def threads(model, X, y):
        meeting.wait()
        return model.n_jobs

    found = GridSearchCV(SVC(), {"C": [1]}, scoring=threads, cv=2, refit=False).fit(X, Y)
    assert found.best_score_ == thread_count(None) // 2


def test_dask_gets_the_data_once_per_worker(tmp_path):
    distributed = pytest.importorskip("distributed")

    def arrive(values, folder):
        with open(os.path.join(folder, str(os.getpid())), "a") as log:
            log.write("x")
        return values.view(Tracked)

    class Tracked(np.ndarray):
        def __reduce_ex__(self, protocol):
            return arrive, (np.array(self), str(tmp_path))

    def where(model, X, y):
        return {"score": model.score(X, y), "process": os.getpid()}

    options = {"scoring": where, "refit": "score", "refine": 1}
    local = search(**options).fit(X, Y)
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its status server runs anyway, so give it a free port
    )
    with cluster, distributed.Client(cluster) as client, parallel_config(backend="dask"):
        client.amm.stop()  # on a timer, it drops copies that are idle just then, and they are fetched again
        remote = search(**options).fit(X.view(Tracked), Y)
        workers = set(client.run(os.getpid).values())
    assert_allclose(remote.cv_results_["mean_test_score"], local.cv_results_["mean_test_score"])
    assert {pid for fold in range(3) for pid in remote.cv_results_[f"split{fold}_test_process"]} <= workers
    assert {int(log.name): log.read_text() for log in tmp_path.iterdir()} == dict.fromkeys(workers, "x")


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a test says so."""
    now = [0.0]
    for module in (evaluator, folds):
        monkeypatch.setattr(module, "time", lambda: now[0])
    return now


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("cause", ["max_time", "Ctrl-C"])
def test_a_stopped_search_keeps_its_finished_candidates(clock, cause, n_jobs):
    def ticking(model, X, y):
        clock[0] += 1
        if cause == "Ctrl-C" and clock[0] > 16:
            raise KeyboardInterrupt
        return model.score(X, y)

    whole = search(scoring=None).fit(X, Y).cv_results_
    stopped = search(scoring=ticking, max_time=16 if cause == "max_time" else None, n_jobs=n_jobs)
    with pytest.warns(SearchStoppedWarning, match=cause):
        kept = stopped.fit(X, Y).cv_results_
    assert stopped.stopped_ == cause
    assert 4 <= len(kept["params"]) < 10
    assert_allclose(kept["mean_test_score"], whole["mean_test_score"][list(map(whole["params"].index, kept["params"]))])
    assert stopped.best_estimator_.score(X, Y) > 0.7


def test_the_deadline_ends_a_fit_in_progress(clock):
    def tick(progress):
        clock[0] += 1

    with pytest.raises(TimeoutError, match="No candidate was finished"):
        GridSearchCV(SVC(working_set_size=4, callback=tick), GRID, max_time=3, n_jobs=1).fit(X, Y)
    assert clock[0] == 3


def test_ctrl_c_before_any_result_is_raised():
    def interrupt(model, X, y):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(scoring=interrupt).fit(X, Y)


def test_progress_bar(capsys):
    search().fit(X, Y)
    assert not capsys.readouterr().err
    search(verbose=True).fit(X, Y)
    assert "30/30" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(SVC(), {"C": [1]}, cv=2, error_score="raise", n_jobs=1),
        PatternSearchCV(SVC(), max_evaluations=1, cv=2, error_score="raise", n_jobs=1),
    ],
    ids=["grid", "pattern"],
)
def test_estimator_checks(model):
    check_estimator(model)
