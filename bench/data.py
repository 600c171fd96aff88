"""The data of every experiment: from a folder, from OpenML, or else generated in the same shape.

A folder holds NAME.npz for the names in `_SETS`, with the arrays `y` and `X`; a sparse X is stored as `X_data`,
`X_indices`, `X_indptr` and `X_shape`. Adult is the UCI file, compressed, as text/adult.data.gz. All are unscaled.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import datasets
from sklearn.preprocessing import normalize, scale

from fastsvm.cli.census import generate_census

_LATENT = 6  # dimensions behind generated data: real features are correlated too


@dataclass(frozen=True)
class Data:
    """Prepared rows and targets. `origin` is "folder", "OpenML" or "generated"."""

    X: Any
    y: Any
    origin: str

    def take(self, rows: Any) -> "Data":
        """Some of the rows."""
        return replace(self, X=self.X[rows], y=self.y[rows])

    def sample(self, size: int) -> "Data":
        """At most `size` rows, always the same ones."""
        return self.take(np.random.default_rng(0).permutation(len(self.y))[:size])


def _as_given(X: Any, y: Any) -> tuple[Any, Any]:
    return X, y.astype(int)


def _standardised(X: Any, y: Any) -> tuple[Any, Any]:
    return scale(X), y.astype(int)


def _forest(X: Any, y: Any) -> tuple[Any, Any]:
    """Lodgepole pine against the rest. The columns after the tenth are 0 or 1."""
    return np.hstack([scale(X[:, :10]), X[:, 10:]]), (y == 2).astype(int)


@dataclass(frozen=True)
class _Set:
    """A data set's shape, its place on OpenML, and how its real values are prepared.

    Its generated twin has `classes` classes (0 for regression), of which two are split by the share `positive`, and
    the share `density` of non-zeros.
    """

    rows: int
    features: int
    openml: dict[str, Any] | None
    prepare: Callable[[Any, Any], tuple[Any, Any]] = _as_given
    classes: int = 2
    positive: float = 0.5
    density: float = 1.0


_SETS = {
    "adult": _Set(30_000, 14, {"name": "adult", "version": 2}, _standardised),
    "a9a": _Set(32_561, 123, {"name": "a9a", "version": 1}, positive=0.24, density=0.11),
    "w8a": _Set(49_749, 300, {"name": "w8a", "version": 1}, positive=0.03, density=0.04),
    "ijcnn1": _Set(49_990, 22, {"name": "ijcnn", "version": 1}, positive=0.1),
    "covtype": _Set(581_012, 54, {"data_id": 1596}, _forest),
    "mnist": _Set(60_000, 784, {"name": "mnist_784", "version": 1}, lambda X, y: (X / 255, y.astype(int)), classes=10),
    "letter": _Set(16_000, 16, {"name": "letter", "version": 1}, _standardised, classes=26),
    "california": _Set(20_640, 8, {"data_id": 537}, lambda X, y: (scale(X), y / 1e5), classes=0),
    "hiv_desc": _Set(41_120, 20, None, _standardised, positive=0.035),
    "hiv_morgan": _Set(41_120, 1024, None, positive=0.035, density=0.04),
    "reuters": _Set(7_770, 8315, None, positive=0.2, density=0.005),
}


@dataclass(frozen=True)
class Source:
    """Where data comes from: `folder` if it has the file, else OpenML if that is allowed and has it, else a generator.

    `most_rows` cuts every data set down, for a quick trial.
    """

    folder: Path | None = None
    openml: bool = False
    most_rows: int | None = None

    def load(self, name: str, rows: int | None = None) -> Data:
        """The data set `name`, or a sample of so many rows."""
        spec = _SETS[name]
        size = min(spec.rows, rows or spec.rows, self.most_rows or spec.rows)
        path = self.folder and self.folder / ("text/adult.data.gz" if name == "adult" else f"{name}.npz")
        if path and path.exists():
            (X, y), origin = _read(path), "folder"
        elif self.openml and spec.openml:
            (X, y), origin = _fetch(spec), "OpenML"
        else:
            X, y = generate_census(size) if name == "adult" else _generate(spec, size)
            return Data(X, y, "generated")
        data = Data(*spec.prepare(X[: spec.rows], y[: spec.rows]), origin)
        return data.sample(size) if size < len(data.y) else data

    def rare_actives(self, actives: int = 38) -> Data:
        """Molecules with 20 descriptors, of which only so many of the active ones are kept."""
        data = self.load("hiv_desc")
        dropped = np.random.default_rng(0).permutation(np.flatnonzero(data.y == 1))[actives:]
        return data.take(np.delete(np.arange(len(data.y)), dropped))


def _read(path: Path) -> tuple[Any, Any]:
    if path.suffix == ".gz":
        table = np.char.strip(np.loadtxt(path, dtype="U32", delimiter=","))
        return _numbers(table[:, :-1]), _column(table[:, -1])
    with np.load(path) as file:
        if "X" in file:
            return file["X"].astype(np.float64), file["y"]
        parts = (file[f"X_{part}"] for part in ("data", "indices", "indptr"))
        return sp.csr_matrix(tuple(parts), shape=tuple(file["X_shape"]), dtype=np.float64), file["y"]


def _fetch(spec: _Set) -> tuple[Any, Any]:
    X, y = datasets.fetch_openml(**spec.openml or {}, return_X_y=True, as_frame=False)
    if sp.issparse(X):
        return X.toarray() if spec.density == 1 else X.tocsr(), _column(y)
    return _numbers(X), _column(y)


def _numbers(table: Any) -> Any:
    return np.column_stack([_column(column) for column in table.T])


def _column(values: Any) -> Any:
    """Numbers as they are, and categories as their places in alphabetical order. A missing one is a category too."""
    try:
        return values.astype(np.float64)
    except ValueError:
        return np.unique(values.astype(str), return_inverse=True)[1].astype(np.float64)


def _generate(spec: _Set, rows: int) -> tuple[Any, Any]:
    """Features and targets are both noisy functions of a few hidden coordinates."""
    random = np.random.default_rng(0)
    hidden, mixing = random.normal(size=(rows, _LATENT)), normalize(random.normal(size=(spec.features, _LATENT))).T
    signal = hidden[:, 0] + np.sin(2 * hidden[:, 1]) + hidden[:, 2] * hidden[:, 3] / 2 + 0.3 * random.normal(size=rows)
    if spec.classes > 2:
        y = (hidden @ normalize(random.normal(size=(spec.classes, _LATENT))).T).argmax(axis=1)
    else:
        y = (signal > np.quantile(signal, 1 - spec.positive)).astype(int) if spec.classes else signal
    chunks = np.array_split(hidden, 1 + rows * spec.features // 2**22)
    parts = (chunk @ mixing + 0.3 * random.normal(size=(len(chunk), spec.features)) for chunk in chunks)
    if spec.density == 1:
        return scale(np.vstack(list(parts))), y
    ones = [sp.csr_matrix(part > np.quantile(part, 1 - spec.density)) for part in parts]
    return sp.vstack(ones, format="csr", dtype=np.float64), y
