"""LIBSVM's data format, `label index:value ...`, through scikit-learn's reader, with errors that name the line."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from fastsvm.io.atomic import FilePath
from fastsvm.io.text import numbered_lines
from fastsvm.qp.arrays import Vector

_EXPECTED = "Expected LIBSVM's format, a label and then index:value pairs on each line, such as '1 1:0.5 3:-2'"
_LARGEST_INDEX = 2**31 - 3


def read_data(path: FilePath, follow: Callable[[Any], Any] = iter) -> tuple[sp.csr_array, Vector]:
    """The rows and labels of a file. Column j holds index j, so column 0 is empty if the file counts from 1.

    The lines pass through `follow`, which may show progress.
    """
    with numbered_lines(path) as lines:
        X, y = parse_rows(follow(lines), path)
    if not len(y):
        raise ValueError(f"{path} has no rows. {_EXPECTED}")
    return X, y


class _Source:
    """A file for scikit-learn's reader, which asks for `read` but only iterates. It remembers where it is."""

    def __init__(self, lines: Iterable[tuple[int, str]]) -> None:
        self.lines, self.current = lines, ""  # empty while `lines` itself is at work
        self.numbers: list[int] = []

    def __iter__(self) -> Iterator[bytes]:
        for number, line in self.lines:
            self.current = line.partition("#")[0].strip()
            if self.current:
                self.numbers.append(number)
                yield self.current.encode()
                self.current = ""

    def read(self) -> bytes:
        return b"\n".join(self)


def parse_rows(lines: Iterable[tuple[int, str]], path: FilePath) -> tuple[sp.csr_array, Vector]:
    """`read_data` for lines that are already open. There may be none."""
    source = _Source(lines)
    try:
        X, y = load_svmlight_file(source, zero_based=True)
    except (ValueError, OverflowError):
        if not source.current:
            raise
        raise ValueError(f"{path}, line {source.numbers[-1]}: {_fault(source.current)}. {_EXPECTED}") from None
    bad = np.concatenate(
        [np.flatnonzero(~np.isfinite(y)), X.indptr.searchsorted(np.flatnonzero(~np.isfinite(X.data)), "right") - 1]
    )
    if len(bad):
        raise ValueError(f"{path}, line {source.numbers[bad.min()]}: a number is NaN or infinite; impute or drop it")
    index = np.int32 if X.nnz < 2**31 else np.int64  # the reader's are 64-bit
    return sp.csr_array((X.data, X.indices.astype(index), X.indptr.astype(index)), shape=X.shape), y


def _fault(line: str) -> str:
    """What is wrong with a line that the reader has refused."""
    label, *pairs = line.split()
    if "\0" in line or "\ufffd" in line:
        return "this is not UTF-8 text, and a compressed file's name must end in .gz, .bz2 or .xz"
    if ":" not in line and ("," in line or ";" in line or "\t" in line):
        return f"{_quoted(line)} looks like CSV, which sklearn.datasets.dump_svmlight_file can convert"
    if ":" in label and not {",", ";"} & set(line):
        return f"the label is missing before {_quoted(label)}; if it is unknown, any number will do"
    if not is_number(label):
        return f"the label {_quoted(label)} is not a number"
    last = -1
    for pair in pairs[1:] if pairs and pairs[0].startswith("qid:") else pairs:
        index, colon, value = pair.partition(":")
        if not (colon and index.isdecimal() and int(index) <= _LARGEST_INDEX):
            return f"{_quoted(pair)} is not index:value with an index from 0 to {_LARGEST_INDEX}"
        if not is_number(value):
            return f"the value in {_quoted(pair)} is not a number"
        if int(index) <= last:
            return f"index {index} follows index {last}, but indices must ascend"
        last = int(index)
    return f"{_quoted(line)} has a space that is not ASCII"


def is_number(word: str) -> bool:
    """Whether the reader takes `word` for a number."""
    try:
        float(word.encode())
    except ValueError:
        return False
    return True


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def with_width(X: sp.csr_array, width: int) -> sp.csr_array:
    """X with its last columns cut off, or with empty ones added."""
    return X[:, :width] if width < X.shape[1] else sp.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))
