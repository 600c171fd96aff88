"""Workers that die or join in mid-fit change the time, but not one bit of the answer."""

import os
from contextlib import suppress
from signal import SIGKILL
from types import SimpleNamespace

import pytest
from clusters import is_empty, limit, local_client, tasks_on_workers, wait_until
from numpy.testing import assert_array_equal
from oracle import kkt_gap, sample

from fastsvm import SVC

da = pytest.importorskip("dask.array")
X, y = sample(SVC, rows=1200)
OPTIONS = {"working_set_size": 200, "shrinking": False}


@pytest.fixture(scope="module")
def running():
    with local_client() as client:
        yield client


@pytest.fixture
def client(running, monkeypatch):
    limit(monkeypatch, FEW_ROWS=200)
    running.wait_for_workers(2)
    return running


def kill(client, workers=1):
    """Their nannies start others, which join under new addresses."""
    for process in sorted(client.run(os.getpid).values())[:workers]:
        os.kill(process, SIGKILL)


def fit_with(rows, events):
    model = SVC(
        engine="dask", callback=lambda progress: events.pop(progress.steps, lambda: None)() and False, **OPTIONS
    )
    model.fit(rows, y)
    assert not events
    assert model.report_.converged
    assert kkt_gap(model, X, y) <= model.tol
    assert_array_equal(model.dual_coef_, SVC(**OPTIONS).fit(X, y).dual_coef_)


@pytest.mark.parametrize("container", [lambda X: X, lambda X: da.from_array(X, chunks=250)], ids=["numpy", "dask"])
def test_a_killed_worker(client, container):
    fit_with(container(X), {3: lambda: kill(client)})
    wait_until(lambda: is_empty(client))


def test_all_workers_killed_at_once(client):
    fit_with(X, {3: lambda: kill(client, 2)})


def test_a_worker_killed_in_the_middle_of_a_task(client, monkeypatch, tmp_path):
    from fastsvm.kernels.dask import tasks

    product, fuse = tasks.product, str(tmp_path / "fuse")

    def fatal_once(*arguments):
        with suppress(FileNotFoundError):
            os.remove(fuse)
            os.kill(os.getpid(), SIGKILL)
        return product(*arguments)

    monkeypatch.setattr("fastsvm.kernels.dask.engine.tasks", SimpleNamespace(**vars(tasks) | {"product": fatal_once}))
    fit_with(X, {3: (tmp_path / "fuse").touch})
    assert not os.path.exists(fuse)


def test_scattered_chunks_that_are_lost_end_in_an_error(client):
    chunks = [client.scatter(half) for half in (X[:600], X[600:])]
    rows = da.concatenate([da.from_delayed(chunk, (600, 5), float) for chunk in chunks])
    with pytest.raises(RuntimeError, match="cannot be recomputed"):
        fit_with(rows, {3: lambda: kill(client, 2)})


def test_a_new_worker_takes_its_share(client, monkeypatch):
    monkeypatch.setattr("fastsvm.kernels.dask.shards._LOOK_EVERY", 0)
    old = set(client.nthreads())

    def join():
        client.cluster.scale(3)
        client.wait_for_workers(3)

    def check():
        (new,) = set(client.nthreads()) - old
        assert any("product" in key for key in tasks_on_workers(client)[new])

    fit_with(X, {2: join, 5: check})


def test_shards_are_dealt_by_threads_and_move_only_if_they_must():
    from fastsvm.kernels.dask.shards import deal

    owners = deal([""] * 8, {"a": 1, "b": 1})
    assert owners == ["a", "b"] * 4
    more = deal(owners, {"a": 1, "b": 1, "c": 2})
    assert more == ["a", "b", "a", "b", "c", "c", "c", "c"]
    assert deal(more, {"a": 1, "c": 1}) == ["a", "a", "a", "a", "c", "c", "c", "c"]
