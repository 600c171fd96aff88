"""Reference tasks: a data set and an estimator, with its parameters spelled as in scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from bench.data import Data, Source


@dataclass(frozen=True)
class Task:
    """`estimator(**parameters)` on the data that `load` takes from a source."""

    load: Callable[[Source], Data]
    parameters: dict[str, Any]
    estimator: str = "SVC"

    def parameters_for(self, data: Data) -> dict[str, Any]:
        """A task's gamma suits its real data. Generated data gets 1 over the sum of its features' variances."""
        if data.origin != "generated":
            return self.parameters
        centre = np.ravel(data.X.mean(axis=0))
        return self.parameters | {"gamma": float(1 / (row_norms(data.X, squared=True).mean() - centre @ centre))}


def _set(name: str, rows: int | None = None) -> Callable[[Source], Data]:
    return lambda source: source.load(name, rows)


def _odd_digits(source: Source) -> Data:
    digits = source.load("mnist", 20_000)
    return replace(digits, y=digits.y % 2)


_ADULT = {"C": 1, "gamma": 1 / 14}
_QSAR = {"C": 10, "gamma": 1 / 8, "class_weight": "balanced"}
_MNIST = {"C": 10, "gamma": 0.02}
_COVTYPE = {"C": 10, "gamma": 0.25}

TASKS = {
    "adult": Task(_set("adult"), _ADULT),
    "adult-1k": Task(_set("adult", 1000), _ADULT),
    "adult-c100": Task(_set("adult"), _ADULT | {"C": 100}),
    "adult-linear": Task(_set("adult"), {"C": 1, "kernel": "linear"}),
    "adult-nu": Task(_set("adult"), {"nu": 0.4, "gamma": 1 / 14}, "NuSVC"),
    "qsar": Task(_set("hiv_desc"), _QSAR),
    "qsar-rare": Task(Source.rare_actives, _QSAR),
    "qsar-novelty": Task(_set("hiv_desc"), {"nu": 0.1, "gamma": 1 / 8}, "OneClassSVM"),
    "ijcnn1": Task(_set("ijcnn1"), {"C": 32, "gamma": 2}),
    "covtype-50k": Task(_set("covtype", 50_000), _COVTYPE),
    "california": Task(_set("california"), {"C": 10, "gamma": 0.5, "epsilon": 0.1}, "SVR"),
    "letter": Task(_set("letter"), {"C": 10, "gamma": 0.25}),
    "mnist-parity": Task(_odd_digits, _MNIST),
    "mnist-10": Task(_set("mnist", 20_000), _MNIST),
    "a9a": Task(_set("a9a"), {"C": 1, "gamma": 0.05}),
    "w8a": Task(_set("w8a"), {"C": 16, "gamma": 1 / 32}),
    "fingerprints": Task(_set("hiv_morgan"), {"C": 10, "gamma": 0.02}),
    "reuters": Task(_set("reuters"), {"C": 10, "gamma": 0.5}),
}
# These take minutes, and run only when they are asked for.
LARGE_TASKS = {"mnist-full": Task(_set("mnist"), _MNIST), "covtype-full": Task(_set("covtype"), _COVTYPE)}
