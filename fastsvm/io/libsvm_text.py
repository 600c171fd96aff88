"""LIBSVM's model text as a record, and that record with its classes in another order.

The text is a header of `key values` lines, the line "SV", and a line for each support vector: its coefficients, one for
each other class, and then its features in the data format. A pair's value is Σ coef·K − rho, positive for its first
class, whose chance is 1 / (1 + exp(probA·value + probB)).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from fastsvm.estimators.one_vs_one import class_pairs
from fastsvm.io.atomic import FilePath
from fastsvm.io.data import is_number, parse_rows
from fastsvm.io.text import NumberedLines, numbered_lines, write_pieces
from fastsvm.kernels.data import row_chunks
from fastsvm.qp.arrays import Indices, Matrix

TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_PARAMETERS = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}
MARKS = 10
# The keys in the order of the file, where each count comes before the lists that it measures.
_SINGLE = {"svm_type": str, "kernel_type": str, "degree": int, "gamma": float, "coef0": float}
_SINGLE |= {"nr_class": int, "total_sv": int}
_LISTS = {"rho": float, "label": int, "probA": float, "probB": float, "prob_density_marks": float, "nr_sv": int}


@dataclass(frozen=True, eq=False)
class ModelText:
    """The header by its keys, the coefficients with a column per vector, and the vectors with index j in column j."""

    header: dict[str, Any]
    coef: Matrix
    vectors: sp.csr_array

    def reordered(self, order: Indices) -> Self:
        """The same classifier with class `order[i]` in place i. A pair whose classes swap changes its sign."""
        header, classes = dict(self.header), len(order)
        first, second = class_pairs(classes)
        pair_of = np.zeros((classes, classes), dtype=np.intp)
        pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
        pairs, sign = pair_of[order[first], order[second]], np.sign(order[second] - order[first])
        for key, factor in (("rho", sign), ("probA", 1), ("probB", sign)):
            if key in header:
                header[key] = factor * header[key][pairs]
        header["label"], header["nr_sv"] = header["label"][order], header["nr_sv"][order]

        place = order.argsort()[np.arange(classes).repeat(self.header["nr_sv"])]
        columns = place.argsort(kind="stable")
        own, line = place[columns], np.arange(classes - 1)[:, None]
        other = line + (line >= own)
        was_after = order[other] > order[own]
        coef = self.coef[order[other] - was_after, columns] * np.where(was_after == (other > own), 1, -1)
        return replace(self, header=header, coef=coef, vectors=self.vectors[columns])


def write_text(text: ModelText, path: FilePath) -> None:
    """Write every number with the digits that read back exactly."""
    keys = [key for key in (*_SINGLE, *_LISTS) if key in text.header]
    lines = [" ".join([key, *map(_word, np.atleast_1d(text.header[key]).tolist())]) for key in keys]
    count = text.vectors.shape[0]
    chunks = row_chunks(count, len(text.coef) + text.vectors.nnz / max(1, count))
    body = (_vector_lines(text.coef[:, chunk], text.vectors[chunk]) for chunk in chunks)
    write_pieces(chain(["\n".join([*lines, "SV\n"])], body), path)


def _word(value: Any) -> str:
    return repr(value + 0.0).removesuffix(".0") if isinstance(value, float) else str(value)


def _words(values: Any, ending: str) -> Any:
    """Each value as a string. Features and their indices repeat a lot, so each distinct one is formatted once."""
    distinct = np.unique(values)
    return np.array([_word(value) + ending for value in distinct.tolist()], dtype=object)[distinct.searchsorted(values)]


def _vector_lines(coef: Matrix, vectors: sp.csr_array) -> str:
    pairs = np.stack([_words(vectors.indices, ":"), _words(vectors.data, " ")], axis=1).ravel().tolist()
    ends = (2 * vectors.indptr).tolist()
    rows = zip(_words(coef.T, " ").tolist(), ends, ends[1:], strict=False)
    return "".join("".join([*own, *pairs[start:end], "\n"]) for own, start, end in rows)


def read_text(path: FilePath) -> ModelText:
    """Read and check a model. Raise a ValueError that names the fault."""
    with numbered_lines(path) as lines:
        header = _read_header(lines, path)
        if fault := _header_fault(header):
            raise ValueError(f"{path} is not a usable LIBSVM model: {fault}")
        leading: list[list[float]] = []
        vectors, last = parse_rows(_without_leading(lines, header["nr_class"] - 2, leading, path), path)
    if len(last) != header["total_sv"]:
        raise ValueError(f"{path} is truncated or damaged: it has {len(last)} of {header['total_sv']} support vectors")
    coef = np.column_stack([np.reshape(leading, (len(last), header["nr_class"] - 2)), last]).T.copy()
    if not np.isfinite(coef).all():
        raise ValueError(f"{path} is not a usable LIBSVM model: a coefficient is NaN or infinite")
    return ModelText(header, coef, vectors)


def _without_leading(
    lines: NumberedLines, count: int, leading: list[list[float]], path: FilePath
) -> Iterator[tuple[int, str]]:
    """Move the first `count` coefficients of each line to `leading`. The last one then passes for a label."""
    for number, line in lines:
        if line.isspace():
            continue
        if not line.endswith("\n"):  # its last number may have lost digits
            raise ValueError(f"{path} is truncated: line {number} has no end")
        *words, rest = line.split(None, count)
        if len(words) != count or not all(map(is_number, words)):
            raise ValueError(f"{path} is damaged: line {number} does not start with {count + 1} coefficients")
        leading.append([float(word) for word in words])
        yield number, rest


def _read_header(lines: NumberedLines, path: FilePath) -> dict[str, Any]:
    header: dict[str, Any] = {}
    for number, line in lines:
        key, *words = line.split() or [""]
        if key == "SV":
            return header
        if key and key not in _SINGLE | _LISTS:
            if header:
                raise ValueError(f"{path} is not a usable LIBSVM model: line {number} has the unknown key {key[:40]!r}")
            hint = " (fastsvm.load reads fastsvm's own files)" if key.startswith("PK") else ""
            raise ValueError(f"{path} is not a LIBSVM model, which starts with 'svm_type'{hint}")
        try:
            if key in _SINGLE:
                (header[key],) = map(_SINGLE[key], words)
            elif key:
                header[key] = np.array([_LISTS[key](word) for word in words], dtype=_LISTS[key])
        except (ValueError, OverflowError):
            raise ValueError(f"{path} is truncated or damaged: line {number} has a bad value for {key}") from None
    raise ValueError(f"{path} is truncated: it ends before the line 'SV'" if header else f"{path} is empty")


def _header_fault(header: dict[str, Any]) -> str:
    for key, known in (("svm_type", TYPES), ("kernel_type", KERNEL_PARAMETERS)):
        if header.get(key) not in known:
            return f"its {key} is {header.get(key)}, and not one of {', '.join(known)}"
    classifier = header["svm_type"].endswith("svc")
    needed = ["nr_class", "total_sv", "rho", *KERNEL_PARAMETERS[header["kernel_type"]]]
    needed += ["label", "nr_sv"] * classifier + ["probB"] * (classifier and "probA" in header)
    if missing := [key for key in needed if key not in header]:
        return f"its header lacks {missing[0]}"
    classes = header["nr_class"]
    if classes < 2 or (classes > 2 and not classifier):
        return f"its nr_class is {classes}" + ", so it was trained on a single class" * (classes == 1)
    for key in header.keys() & _LISTS.keys():
        wanted = {"label": classes, "nr_sv": classes, "prob_density_marks": MARKS}.get(
            key, classes * (classes - 1) // 2
        )
        if len(header[key]) != wanted:
            return f"its {key} has {len(header[key])} values, and not {wanted}"
    for key in sorted(header.keys() - {"svm_type", "kernel_type"}):
        if not np.isfinite(np.asarray(header[key], dtype=np.float64)).all():
            return f"its {key} is NaN or infinite"
    if header.get("gamma", 0) < 0 or header.get("degree", 0) < 0:
        return "its gamma or degree is negative"
    if classifier and (header["nr_sv"].min() < 0 or header["nr_sv"].sum() != header["total_sv"]):
        return "its nr_sv do not add up to its total_sv"
    return "its labels repeat" if classifier and len(set(header["label"])) < classes else ""
