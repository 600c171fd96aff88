"""Results as a sequence of records that prints as a table and converts to a data frame."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any, ClassVar, TypeVar

T = TypeVar("T")


class Table(Sequence[T]):
    """Records that each have a `message`, which is printed under the table unless it is empty."""

    _formats: ClassVar[dict[str, str]]  # the printed columns; those with the format "" are text

    def __init__(self, records: Iterable[T]) -> None:
        self._records = tuple(records)

    @abstractmethod
    def _row(self, record: T) -> dict[str, Any]:
        """A record's value in each column."""

    def __getitem__(self, index: Any) -> Any:
        return type(self)(self._records[index]) if isinstance(index, slice) else self._records[index]

    def __len__(self) -> int:
        return len(self._records)

    def to_frame(self) -> Any:
        """A pandas data frame with one row per record."""
        import pandas as pd

        return pd.DataFrame([self._row(record) for record in self])

    def __repr__(self) -> str:
        rows, columns = [self._row(record) for record in self], []
        for name, spec in self._formats.items():
            cells = [name, *(_cell(row[name], spec) for row in rows)]
            width = max(map(len, cells))
            columns.append([cell.rjust(width) if spec else cell.ljust(width) for cell in cells])
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        label = next(iter(self._formats))
        notes = dict.fromkeys(f"{row[label]}: {row['message']}" for row in rows if row["message"])
        return "\n".join([*lines, "", *notes] if notes else lines)


def _cell(value: Any, spec: str) -> str:
    return "-" if value is None or (isinstance(value, float) and isnan(value)) else format(value, spec)
