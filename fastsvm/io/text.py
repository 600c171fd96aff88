"""Text files, which are compressed if their names say so."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastsvm.io.atomic import FilePath, replacing

NumberedLines = Iterator[tuple[int, str]]
_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}


@contextmanager
def numbered_lines(path: FilePath) -> Iterator[NumberedLines]:
    """The lines of a text file, which its extension may say is compressed, counted from 1."""
    with _CODECS.get(Path(path).suffix.lower(), io).open(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            yield enumerate(file, 1)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{path} is truncated or damaged ({error})") from None


def write_pieces(pieces: Iterable[str], path: FilePath) -> None:
    """Write a text file that `numbered_lines` reads, so compressed if its extension says so."""
    codec = _CODECS.get(Path(path).suffix.lower())
    with replacing(path) as file:  # a stream for each piece, since gzip.open would record the name of the draft
        file.writelines(codec.compress(piece.encode()) if codec else piece.encode() for piece in pieces)
