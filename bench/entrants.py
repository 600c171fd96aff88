"""Measure one library on one task, in a process of its own, so that memory and thread pools start afresh."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from math import nan
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from bench.data import Data
from fastsvm import certify
from fastsvm.lab.worker import Worker

_PREDICT_ROWS = 10_000
_REPEAT_WITHIN = 5.0  # seconds: a fit is timed again only while its runs add up to less
_PEER_CACHE = 1000  # MB
_state: dict[str, Any] = {}  # in the worker: the data and the latest model


@dataclass(frozen=True)
class Entrant:
    """A library, and the form in which it gets the data."""

    name: str
    module: str
    dtype: str = "float64"
    densify: bool = False


@dataclass(frozen=True)
class Measurement:
    """The best times, the memory added in MB, and the certified gap; or in `failure` why there are none."""

    entrant: Entrant
    fit: float = nan
    predict: float = nan
    memory: float = nan
    gap: float = nan
    failure: str = ""


def measure(
    entrant: Entrant, estimator: str, parameters: dict[str, Any], data: Data, repeats: int, limit: float | None
) -> Measurement:
    """Fit and predict up to `repeats` times, and certify the model. A first fit beyond `limit` seconds is stopped."""
    with Worker(partial(_load, entrant, estimator, parameters, data)) as worker:
        try:
            fits = [worker.call(limit, _fit)]
            predicts, memory = [worker.call(None, _predict)], worker.call(None, _added_memory)
            while len(fits) < repeats and sum(fits) + sum(predicts) < _REPEAT_WITHIN:
                fits.append(worker.call(None, _fit))
                predicts.append(worker.call(None, _predict))
            return Measurement(entrant, min(fits), min(predicts), memory, worker.call(None, _gap))
        except TimeoutError:
            return Measurement(entrant, failure=f"stopped after {limit:.3g} s")
        except Exception as error:  # a peer may raise anything, and the other tasks should still run
            return Measurement(entrant, failure=f"{type(error).__name__}: {error}")


def _load(entrant: Entrant, estimator: str, parameters: dict[str, Any], data: Data) -> None:
    X = (data.X.toarray() if entrant.densify else data.X).astype(entrant.dtype, copy=False)
    cache = {} if entrant.module == "fastsvm" else {"cache_size": _PEER_CACHE}
    make = partial(getattr(import_module(entrant.module), estimator), **parameters, **cache)
    slack = 1e-5 if entrant.dtype == "float32" else 1e-9
    _state.update(make=make, X=X, queries=X[:_PREDICT_ROWS].astype(np.float32), data=data, slack=slack)


def _memory(field: str) -> float:
    """A figure of Linux's about this process, in MB. Other systems get NaN."""
    with suppress(OSError, IndexError):
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return nan


def _fit() -> float:
    if "before" not in _state:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # forget the peak that loading the data left
        _state["before"] = _memory("VmRSS")
    model, started = _state["make"](), perf_counter()
    _state["model"] = model.fit(_state["X"], _state["data"].y)
    return perf_counter() - started


def _predict() -> float:
    started = perf_counter()
    _state["model"].predict(_state["queries"])
    return perf_counter() - started


def _added_memory() -> float:
    return float(_memory("VmHWM") - _state["before"])


def _gap() -> float:
    return certify(_state["model"], _state["data"].X, _state["data"].y, slack=_state["slack"]).gap
