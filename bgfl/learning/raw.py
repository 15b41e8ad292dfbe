"""Rows as the user gave them, not yet encoded: a table, or arrays."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bgfl.learning.cells import name_key, numbers
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array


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

    def numbers(self, cells: pd.Series, data: DataSettings, advice: str = "") -> Array:
        """One of this source's columns as numbers, with NaN for a missing value."""
        values, strays = numbers(cells, data)
        if strays.any():
            row = int(strays.argmax())
            raise DataError(
                f"{self.place(row)}: '{cells.iloc[row]!s:.60}' in column '{cells.name}' is not a number. "
                f"Correct it, or list it in data.missing if it means 'missing'{advice}."
            )
        return values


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
        path = Path(f"{stem}.parquet")
        self.frame.to_parquet(path, index=True)
        return path

    def place(self, row: int) -> str:
        return f"{self.origin}, {self.frame.attrs['place']} {self.frame.index[row]}"

    def column(self, name: str) -> pd.Series:
        if name in self.frame.columns:
            return self.frame[name]
        if name_key(name) in self.names:
            return self.frame[self.names[name_key(name)]]
        near = get_close_matches(name_key(name), self.names, n=1)
        hint = f"the nearest is '{self.names[near[0]]}'" if near else f"it has {listed(list(self.frame.columns))}"
        raise DataError(f"{self.origin} has no column '{name}'; {hint}")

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
        path = Path(f"{stem}.npz")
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
        if self.y is None:
            raise DataError(f"{self.file} has no array 'y' with the targets")
        return pd.Series(self.y, name="y")

    def target(self, data: DataSettings) -> pd.Series:
        return self.column("y")


def listed(names: list[str] | tuple[str, ...], most: int = 30) -> str:
    shown = ", ".join(f"'{name:.60}'" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
