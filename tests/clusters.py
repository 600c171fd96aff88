"""A Dask cluster of worker processes on loopback, and ways to see what it holds."""

import logging
import time
from contextlib import contextmanager

import pytest


@contextmanager
def local_client(workers=2, threads=1):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health routes must not take a fixed port
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def limit(monkeypatch, **limits):
    """Lower the Dask engine's limits, so that small data takes the routes of large data."""
    from fastsvm.kernels.dask import engine

    for name, value in limits.items():
        monkeypatch.setattr(engine, name, value)


def tasks_on_workers(client):
    return client.run(lambda dask_worker: {str(key): task.state for key, task in dask_worker.state.tasks.items()})


def is_empty(client):
    return not client.cluster.scheduler.tasks and not any(tasks_on_workers(client).values())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
