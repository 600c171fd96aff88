"""Covertype on two one-thread Dask workers against one local thread, and a projection to a large cluster."""

import logging
from contextlib import closing
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from math import log
from time import perf_counter
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import fastsvm
from bench.data import Data
from bench.page import Page, digits, options, source, table
from bench.tasks import TASKS
from fastsvm.kernels.dask.shards import Traffic, logger

_ROWS, _QUICK_ROWS = (50_000, 200_000), (200, 400)
_CHUNK = 10_000
# The projection's assumptions.
_TARGET_ROWS, _MACHINES, _THREADS = 10_000_000, 32, 16
_TASK_SECONDS, _BYTES_PER_SECOND = 1e-3, 1.25e9


@dataclass(frozen=True)
class Fit:
    """One timed fit. The CPU engine has no traffic."""

    model: Any
    seconds: float
    traffic: Traffic | None


def _fit(parameters: dict[str, Any], engine: str, X: Any, y: Any) -> Fit:
    logger.addHandler(handler := BufferingHandler(capacity=2))
    started = perf_counter()
    model = fastsvm.SVC(engine=engine, n_jobs=1, **parameters).fit(X, y)
    seconds = perf_counter() - started
    logger.removeHandler(handler)
    return Fit(model, seconds, handler.buffer[0].args[0] if handler.buffer else None)  # type: ignore[index, arg-type]


def _fits(client: Client, parameters: dict[str, Any], data: Data, repeats: int) -> dict[str, Fit]:
    """The fastest of some runs of each kind. The Dask array is on the cluster before the clock starts."""
    chunks = client.scatter([data.X[start : start + _CHUNK] for start in range(0, len(data.y), _CHUNK)])
    shapes = ((min(_CHUNK, len(data.y) - start), data.X.shape[1]) for start in range(0, len(data.y), _CHUNK))
    array = da.concatenate(
        [da.from_delayed(*pair, data.X.dtype) for pair in zip(chunks, shapes, strict=True)]
    ).persist()
    wait(array)
    kinds = {"`cpu`": ("cpu", data.X), "`dask`, NumPy X": ("dask", data.X), "`dask`, Dask X": ("dask", array)}
    runs = [{name: _fit(parameters, *kind, data.y) for name, kind in kinds.items()} for _ in range(repeats)]
    return {name: min((run[name] for run in runs), key=lambda fit: fit.seconds) for name in kinds}


def _gaps(fits: list[Fit], data: Data) -> list[float]:
    """Each model's gap by the independent check, which is slow enough to run only once for equal models."""
    keys = [b"".join(a.tobytes() for a in (f.model.support_, f.model.dual_coef_, f.model.intercept_)) for f in fits]
    models = dict(zip(keys, (fit.model for fit in fits), strict=True))
    gaps = {key: fastsvm.certify(model, data.X, data.y).gap for key, model in models.items()}
    return [gaps[key] for key in keys]


def _round_seconds(X: Any) -> float:
    """The median time of a round with next to nothing to do."""
    with closing(fastsvm.KernelMatrix(X, engine="dask")) as K:
        times, rows = [], np.arange(0, len(X), len(X) // 16)
        for _ in range(21):
            started = perf_counter()
            K.engine.diagonal(rows)
            times.append(perf_counter() - started)
    return float(np.median(times))


def _projection(sizes: list[int], local: list[Fit], remote: Fit, round_seconds: float) -> tuple[str, str]:
    """Carry the counts of the larger fit on, each with a power of the rows, and price them."""

    def grown(count: float, power: float) -> tuple[float, str]:
        return count * (_TARGET_ROWS / sizes[1]) ** power, f"{power:.3g}"

    small, large = (fit.model.report_ for fit in local)
    last, traffic = remote.model.report_, remote.traffic or Traffic()
    power = log(large.kernel_evaluations / small.kernel_evaluations) / log(sizes[1] / sizes[0])
    values, steps = grown(last.kernel_evaluations, power), grown(last.steps, 1)
    rounds = grown(max(traffic.rounds, 2 * last.steps), 1)
    sent, received = grown(traffic.sent, 1), grown(traffic.received, 2)
    rate = large.kernel_evaluations / (large.seconds["update"] + large.seconds["check"])
    each_round, phases = round_seconds + _MACHINES * _TASK_SECONDS, last.seconds
    each_step = (phases["block"] + phases["solve"] + phases["select"] * _TARGET_ROWS / sizes[1]) / last.steps
    per_gb = 1e9 / _BYTES_PER_SECOND
    parts = [
        ("Kernel values, in 10¹²", values, 1e12, 1e12 / rate / (_MACHINES * _THREADS)),
        ("Steps on the client", steps, 1, each_step),
        ("Rounds", rounds, 1, each_round),
        ("GB sent", sent, 1e9, _MACHINES * per_gb),
        ("GB received", received, 1e9, 2 * per_gb),
    ]
    minutes = [count / unit * price / 60 for _, (count, _), unit, price in parts]
    lines = [
        (name, power, digits(count / unit), digits(price), digits(time))
        for (name, (count, power), unit, price), time in zip(parts, minutes, strict=True)
    ]
    header = "Projected", "Power of rows", "Count", "Seconds each", "Minutes"
    return table(header, [*lines, ("**In all**", "", "", "", f"**{digits(sum(minutes))}**")]), (
        f"Measured prices: {rate / 1e9:.2f} billion kernel values a second on one thread, and "
        f"{1000 * round_seconds:.0f} ms for an empty round on two workers. At that rate the kernel values alone would "
        f"take one machine of {_THREADS} threads {digits(minutes[0] * _MACHINES)} minutes."
    )


def main() -> None:
    """Write the table of times, rounds and bytes, and the projection."""
    arguments = options("cluster", __doc__, max_time=300).parse_args()
    page, data_source = Page("dask.md", arguments), source(arguments)
    logger.setLevel(logging.INFO)
    sizes, lines, local = list(_QUICK_ROWS if arguments.quick else _ROWS), [], []
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        for size in sizes:
            data = data_source.load("covtype", size)
            if size == sizes[0]:  # which also warms the workers
                round_seconds = _round_seconds(data.X)
            parameters = TASKS["covtype-50k"].parameters_for(data) | {"max_time": arguments.max_time}
            fits = _fits(client, parameters, data, repeats=3 if size == _ROWS[0] else 1)
            first, *_, remote = fits.values()
            local.append(first)
            for (name, fit), gap in zip(fits.items(), _gaps(list(fits.values()), data), strict=True):
                moved = fit.traffic
                counts = (moved.rounds, digits(moved.sent / 1e6), digits(moved.received / 1e6)) if moved else ("",) * 3
                ratio = f"{fit.seconds / first.seconds:.2f}"
                lines.append((f"{size:,}", name, digits(fit.seconds), ratio, f"{gap:.6f}", *counts))
    header = "Rows", "Engine", "Seconds", "÷ `cpu`", "Certified gap", "Rounds", "MB sent", "MB received"
    page.write("dask-fits", table(header, lines, text_columns=2), page.conditions([data.origin]))
    page.write("dask-projection", *_projection(sizes, local, remote, round_seconds))


if __name__ == "__main__":
    main()
