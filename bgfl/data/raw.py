"""Rows as the user gave them, not yet encoded: a table, or arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bgfl.data.cells import is_missing, name_key, numbers
from bgfl.data.dates import as_dates, days, looks_like_dates
from bgfl.data.rows import Given
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array

SAVED = ".bgfl"
"""Comes before the suffix of a file that `Source.write` made, to which a task's own `load_data` does not apply."""

_CORRECT = "Correct it, or list it in data.missing if it means 'missing'"
_noted: ContextVar[dict[str, float] | None] = ContextVar("faults", default=None)


@contextmanager
def noting_faults() -> Iterator[dict[str, float]]:
    """Meanwhile a faulty cell counts as missing. Each fault is noted, with the share of the rows that have it."""
    faults: dict[str, float] = {}
    with _noted.set(faults):
        yield faults


def faults_stop() -> bool:
    return _noted.get() is None


class Source(ABC):
    @property
    @abstractmethod
    def origin(self) -> str:
        """The user's file."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, indices: ArrayLike) -> Self: ...

    @abstractmethod
    def write(self, stem: Path) -> Path:
        """Save without loss under `stem` and a suffix, in a form that `read_source` reads quickly."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where the user finds this row."""

    @abstractmethod
    def column(self, name: str) -> pd.Series: ...

    @abstractmethod
    def target(self, data: DataSettings) -> pd.Series: ...

    def targets(self, data: DataSettings) -> list[pd.Series]:
        """All of them, where `target` is the first."""
        return [self.column(name) for name in data.targets] or [self.target(data)]

    def numbers(self, cells: pd.Series, data: DataSettings) -> Array:
        """One of this source's columns as numbers, with NaN for a missing value."""
        values, strays = numbers(cells, data)
        if strays.any():
            if "," in str(cells.iloc[strays.argmax()]):
                advice = 'Write the numbers of a file alike, and set data.decimal to "," or "." if 1,234 is in doubt'
            else:
                remedy = (
                    'set data.kind="classification"'
                    if self._is_target(cells, data)
                    else "use data.categories or data.drop"
                )
                advice = f"{_CORRECT}; if the column holds labels, {remedy}"
            self.complain(cells, strays, f"is not a number. {advice}")
        return values

    def days(self, cells: pd.Series, data: DataSettings) -> Array:
        """One of this source's columns as days since 1970, with NaN for a missing date."""
        if cells.dtype.kind == "M":
            return days(cells)
        dates, present = as_dates(cells, data), ~is_missing(cells.astype("str"), data)
        if dates is None and looks_like_dates(cells, data):
            advice = "Write dates like 2024-01-31, or set data.day_first to true or false"
            self.complain(cells, present, f"may begin with the day or the month. {advice}")
            return np.full(len(cells), np.nan)
        values = np.full(len(cells), np.nan) if dates is None else days(dates)
        if (strays := present & np.isnan(values)).any():
            self.complain(cells, strays, f"is not a date, or not written like the others. {_CORRECT}")
        return values

    def complain(self, cells: pd.Series, faulty: Array, problem: str) -> None:
        """Raises DataError about the first faulty cell, unless faults are only being noted."""
        row = int(faulty.argmax())
        value = "the empty cell" if pd.isna(cell := cells.iloc[row]) or cell == "" else quoted(cell)
        message = f"{self.place(row)}: {value} in column {quoted(cells.name)} {problem}."
        if (faults := _noted.get()) is None:
            raise DataError(message)
        faults[message] = float(faulty.mean())

    def _is_target(self, cells: pd.Series, data: DataSettings) -> bool:
        return name_key(str(cells.name)) in map(name_key, data.all_targets or ("y",))


@dataclass(frozen=True, eq=False)
class Table(Source):
    frame: pd.DataFrame

    @property
    def origin(self) -> str:
        return str(self.frame.attrs["file"])

    @cached_property
    def names(self) -> dict[str, str]:
        """The columns' names, by their keys."""
        return {name_key(name): name for name in self.frame.columns}

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, indices: ArrayLike) -> Self:
        return type(self)(self.frame.take(np.asarray(indices, np.int64)))

    def write(self, stem: Path) -> Path:
        path = Path(f"{stem}{SAVED}.parquet")
        self.frame.to_parquet(path, index=True)
        return path

    def place(self, row: int) -> str:
        return f"{self.frame.attrs['place']} {self.frame.index[row]}"

    def find(self, name: str) -> str | None:
        """This table's spelling of a column's name."""
        return name if name in self.frame.columns else self.names.get(name_key(name))

    def column(self, name: str) -> pd.Series:
        if found := self.find(name):
            return self.frame[found]
        if not self.frame.attrs.get("header", True):
            raise DataError(
                f"{self.origin} has no header, so its columns are {listed(list(self.frame.columns), 3)} "
                f"and none is {quoted(name)}. Add a header, or give the names in data.columns."
            )
        near = get_close_matches(name_key(name), self.names, n=1)
        hint = f"the nearest is {quoted(self.names[near[0]])}" if near else f"it has {listed(list(self.frame.columns))}"
        raise DataError(f"{self.origin} has no column {quoted(name)}; {hint}")

    def target(self, data: DataSettings) -> pd.Series:
        if data.target is None:
            names = listed(list(self.frame.columns))
            raise DataError(f"say which column of {self.origin} to predict, with --target or data.target: {names}")
        return self.column(data.target)


@dataclass(frozen=True, eq=False)
class Arrays(Source):
    x: Array
    y: Array | None
    file: str = "the arrays"

    @property
    def origin(self) -> str:
        return self.file

    def __len__(self) -> int:
        return len(self.x)

    def take(self, indices: ArrayLike) -> Self:
        rows = np.asarray(indices, np.int64)
        return type(self)(self.x[rows], None if self.y is None else self.y[rows], self.file)

    def write(self, stem: Path) -> Path:
        path = Path(f"{stem}{SAVED}.npz")
        if self.y is None:
            np.savez(path, x=self.x)
        else:
            np.savez(path, x=self.x, y=self.y)
        return path

    def place(self, row: int) -> str:
        return f"{self.file}, index {row}"

    def column(self, name: str) -> pd.Series:
        if name != "y":
            raise DataError(f"{self.file} holds arrays, so it has no column '{name}'")
        return self.target(DataSettings())

    def target(self, data: DataSettings) -> pd.Series:
        return self.targets(data)[0]

    def targets(self, data: DataSettings) -> list[pd.Series]:
        if self.y is None:
            raise DataError(f"{self.file} has no array 'y' with the targets")
        if self.y.ndim == 1:
            return [pd.Series(self.y, name="y")]
        return [pd.Series(values, name=f"y{index}") for index, values in enumerate(self.y.T)]


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnSource(Source):
    """Rows that only the task's own code can read. `guide` has what is known of each, such as its label."""

    guide: Source
    as_given: bool
    """Whether the code also trains or scores, and so takes the rows unencoded."""
    first: Array | None = None
    """The first input, if every example has one array of that shape."""
    class_names: tuple[str, ...] = ()

    @property
    @abstractmethod
    def given(self) -> Given: ...

    def inputs(self, rows: Array) -> Array:
        raise DataError(f"{self.origin} does not fit: this task takes one array for each example")

    @property
    def origin(self) -> str:
        return self.guide.origin

    @property
    def has_pairs(self) -> bool:
        """Whether each example is an array and a target that BGFL could score a model's outputs by."""
        if self.first is None or not isinstance(self.guide, Arrays) or self.guide.y is None:
            return False
        return not self.as_given or self.guide.y.dtype.kind in "biuf"

    def __len__(self) -> int:
        return len(self.guide)

    def place(self, row: int) -> str:
        return self.guide.place(row)

    def column(self, name: str) -> pd.Series:
        return self.guide.column(name)

    def target(self, data: DataSettings) -> pd.Series:
        return self.targets(data)[0]

    def targets(self, data: DataSettings) -> list[pd.Series]:
        """Rows with no labels are all of one class, so that they can still be held out and dealt out."""
        is_labelled = self.guide.y is not None if isinstance(self.guide, Arrays) else bool(data.target)
        return self.guide.targets(data) if is_labelled or not self.as_given else [pd.Series(0, range(len(self)))]


def quoted(cell: object) -> str:
    """A user's text, short and with nothing left that a terminal would act on."""
    text = f"{cell:.15g}" if isinstance(cell, float) else f"{cell!s:.60}"
    return "'" + "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text) + "'"


def listed(names: list[str] | tuple[str, ...], most: int = 30) -> str:
    shown = ", ".join(map(quoted, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
