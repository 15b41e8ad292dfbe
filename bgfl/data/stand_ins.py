"""Made-up rows, on which a publisher that has none tries the model before it is published."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bgfl.data.cells import is_number, name_key
from bgfl.data.rows import Rows
from bgfl.data.tables import PARQUET
from bgfl.protocol.schema import Schema
from bgfl.protocol.statistics import ColumnStatistics, Statistics
from bgfl.protocol.tensors import Array

_LEAST_ROWS = 64


def stand_in_rows(schema: Schema) -> Rows:
    """Encoded ones."""
    random, count = np.random.default_rng(0), max(_LEAST_ROWS, len(schema.classes))
    x = random.standard_normal((count, *schema.input_shape), np.float32)
    columns = [
        np.arange(count) % len(target.classes) if target.classes else random.standard_normal(count, np.float32)
        for target in schema.all_targets
    ]
    several = np.column_stack(columns).astype(np.float32) if schema.targets else None
    return Rows(x if schema.data.scale else np.zeros_like(x), columns[0], several=several)


class StandIns:
    """Raw ones. Each column is drawn by itself, and has every category at least once."""

    def __init__(self, pooled: Statistics) -> None:
        self._pooled, self.random = pooled, np.random.default_rng(0)
        self.count = _LEAST_ROWS + max((len(each.categories) for each in pooled.all_columns), default=0)

    def targets(self) -> Array:
        columns = list(map(self._column, self._pooled.targets))
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def table(self, header: Iterable[str]) -> pd.DataFrame:
        """A column that the sites do not describe holds IDs or text."""
        known = {name_key(each.name): each for each in self._pooled.all_columns}
        text = [f"row {index}" for index in range(self.count)]
        return pd.DataFrame({name: self._column(c) if (c := known.get(name_key(name))) else text for name in header})

    def write(self, stem: Path) -> Path:
        """A file like the sites' own."""
        form, arrays = self._pooled.form, self._pooled.arrays
        assert form is not None
        path = stem.with_suffix(form.suffix)
        if arrays:
            x = self.random.random((self.count, *arrays.shape), np.float32)
            parts: dict[str, Any] = {"x": x, "y": self.targets()} if self._pooled.target else {"x": x}
            np.savez(path, **parts)
        elif form.suffix.lower() in PARQUET:
            self.table(form.header).to_parquet(path)
        else:
            self.table(form.header).to_csv(path, index=False, sep="\t" if form.suffix.lower() == ".tsv" else ",")
        return path

    def _column(self, column: ColumnStatistics) -> Array:
        if names := list(column.categories):
            counts = np.array(list(column.categories.values()), np.float64) + 1
            drawn = self.random.choice(names, self.count - len(names), p=counts / counts.sum())
            values = self.random.permutation([*names, *drawn])
            return pd.to_numeric(values) if all(map(is_number, names)) else values
        mean, deviation = (column.spread.mean, column.spread.deviation) if column.spread else (0, 1)
        values = self.random.normal(mean, deviation, self.count)
        return pd.to_datetime(values, unit="D", errors="coerce").to_numpy() if column.kind == "date" else values
