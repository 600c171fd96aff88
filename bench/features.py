"""The features that the reference tasks leave out, on small and medium inputs, against scikit-learn's LIBSVM."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from timeit import Timer
from typing import Any

import numpy as np
import pandas as pd
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

import fastsvm
from bench.data import Data, Source
from bench.page import Page, options, source, table

_SIZES = (200, 4000)


@dataclass(frozen=True)
class Case:
    """An estimator on some data. Where scikit-learn lacks the kernel, it is `precomputed` for it, outside its time."""

    name: str
    data: Data
    parameters: dict[str, Any] = field(default_factory=dict)
    estimator: str = "SVC"
    precomputed: bool = False


def _cases(given: Source, rows: int) -> Iterator[Case]:
    dense, houses, bits = (given.load(name, rows) for name in ("ijcnn1", "california", "hiv_morgan"))

    def as_form(X: Any) -> Data:
        return Data(X, dense.y, dense.origin)

    for kernel in ("rbf", "linear", "poly", "sigmoid"):
        yield Case(kernel, dense, {"kernel": kernel})
    yield Case("laplacian", dense, {"kernel": "laplacian"}, precomputed=True)
    yield Case("tanimoto", bits, {"kernel": "tanimoto"}, precomputed=True)
    yield Case("precomputed", as_form(rbf_kernel(dense.X)), {"kernel": "precomputed"})
    yield Case("callable", dense, {"kernel": rbf_kernel})
    yield Case("data frame", as_form(pd.DataFrame(dense.X).add_prefix("x")))
    yield Case("Fortran order", as_form(np.asfortranarray(dense.X)))
    yield Case("sparse", bits)
    yield Case("`probability=True`", dense, {"probability": True})
    yield Case("squared hinge, against the hinge", dense, {"loss": "squared_hinge"})
    yield Case("10 classes", given.load("mnist", rows))
    yield Case("26 classes", given.load("letter", rows))
    yield Case("26 classes, `probability=True`", given.load("letter", rows), {"probability": True})
    yield Case("`NuSVR`", houses, estimator="NuSVR")
    yield Case("`OneClassSVM`", houses, estimator="OneClassSVM")


def _seconds(call: Callable[[], Any]) -> float:
    """The best of up to 20 calls, within about a third of a second."""
    first = Timer(call).timeit(1)
    return min([first, *Timer(call).repeat(min(20, int(0.3 / first)), 1)])


def _times(model: Any, X: Any, y: Any) -> Any:
    calls = partial(model.fit, X, y), partial(model.predict, X[:1000]), partial(model.predict, X[:1])
    return np.array([_seconds(call) for call in calls])


def _ratios(case: Case) -> list[str]:
    X, y = case.data.X, case.data.y
    ours = _times(getattr(fastsvm, case.estimator)(**case.parameters), X, y)
    parameters = {name: value for name, value in case.parameters.items() if name != "loss"}
    if case.precomputed:
        X, parameters = fastsvm.KernelMatrix(X, parameters["kernel"]).block(None, None), {"kernel": "precomputed"}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # it deprecates `probability`
        theirs = _times(getattr(svm, case.estimator)(**parameters), X, y)
    return [f"{ratio:.1f}×" for ratio in theirs / ours]


def main() -> None:
    """Write the table."""
    arguments = options("features", __doc__).parse_args()
    page, sizes = Page("performance.md", arguments), _SIZES[:1] if arguments.quick else _SIZES
    cases = list(zip(*(_cases(source(arguments), rows) for rows in sizes), strict=True))
    header = ["Feature", *(f"{rows:,} rows: {call}" for rows in sizes for call in ("fit", "predict", "one row"))]
    rows = [[same[0].name, *(ratio for case in same for ratio in _ratios(case))] for same in cases]
    page.write("features", table(header, rows), page.conditions(same[0].data.origin for same in cases))


if __name__ == "__main__":
    main()
