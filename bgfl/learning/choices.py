"""The choices that a user may leave open: the kind of task, and which columns only identify a row."""

import re

import numpy as np
import pandas as pd

from bgfl.learning.cells import labels, name_key, numbers
from bgfl.learning.raw import Arrays, Source, Table, listed
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings, Kind
from bgfl.protocol.tensors import Array

MOST_NUMBERED_CLASSES = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|serial|index|no\.?|nr\.?)$|^id[\W_])|[a-z](ID|Id)$")


def choose_data_settings(source: Source, data: DataSettings) -> tuple[DataSettings, list[str]]:
    """Fill in what was left open, and say what was chosen."""
    target, notes = source.target(data), []
    kind = kind_of(source, data)
    if kind == "classification":
        codes, classes = labels(target, data)
        unlabelled = int((codes < 0).sum())
        if data.kind == "auto":
            notes.append(f"Classification: '{target.name}' has {len(classes)} classes ({listed(classes, 10)}).")
        counts = np.bincount(codes[codes >= 0])
        if data.balance == "auto" and has_rare_class(counts):
            data = data.model_copy(update={"balance": True})
            share = counts.min() / counts.sum()
            notes.append(f"Class '{classes[counts.argmin()]}' is rare ({share:.1%}), so every class counts equally.")
    else:
        unlabelled = int(np.isnan(source.numbers(target, data)).sum())
        if data.kind == "auto":
            notes.append(f"Regression: '{target.name}' is a quantity.")
    if unlabelled:
        notes.append(f"{unlabelled:,} of {len(source):,} rows have no target and are skipped.")
    for name in (*data.drop, *data.keep):
        source.column(name)
    identifiers = _identifiers(source, data) if isinstance(source, Table) else []
    if identifiers:
        notes.append(f"Left out as IDs: {listed(identifiers)}. List a column in data.keep to use it.")
    return data.model_copy(update={"kind": kind, "drop": (*data.drop, *identifiers)}), notes


def kind_of(source: Source, data: DataSettings) -> Kind:
    if data.kind != "auto":
        return data.kind
    cells = source.target(data)
    values, strays = numbers(cells, data)
    values = values[~np.isnan(values)]
    if not len(values) and not strays.any():
        raise DataError(f"{source.origin}: no row has a value for the target '{cells.name}'")
    distinct = len(np.unique(values))
    if distinct <= 2 or strays.sum() > len(values):
        return "classification"
    numbered = isinstance(source, Arrays) and pd.api.types.is_integer_dtype(cells) and distinct <= len(values) / 10
    few = distinct <= min(MOST_NUMBERED_CLASSES, len(values) / 2)
    return "classification" if (numbered or few) and (values == np.rint(values)).all() else "regression"


def has_rare_class(counts: Array) -> bool:
    """Whether some class has less than a third of an equal share."""
    return len(counts) > 1 and bool(3 * len(counts) * counts.min() < counts.sum())


def input_names(table: Table, data: DataSettings) -> list[str]:
    left_out = {name_key(name) for name in (str(table.target(data).name), *data.drop)}
    return [name for name in table.frame.columns if name_key(name) not in left_out]


def _identifiers(table: Table, data: DataSettings) -> list[str]:
    kept = {name_key(name) for name in data.keep}
    names = [name for name in input_names(table, data) if name_key(name) not in kept]
    return [name for name in names if _identifies_rows(table.frame[name], data)]


def _identifies_rows(cells: pd.Series, data: DataSettings) -> bool:
    values, strays = numbers(cells, data)
    values = values[~np.isnan(values)]
    named_so = bool(_ID_NAME.search(str(cells.name)))
    if strays.sum() > len(values):
        distinct = cells.nunique()
        return bool(distinct > (0.5 if named_so else 0.9) * cells.count() and distinct >= 10)
    if len(values) < 10 or (values != np.rint(values)).any():
        return False
    distinct = len(pd.unique(values))
    counts_rows = distinct == len(values) and np.ptp(values) < 1.1 * len(values)
    return bool(counts_rows or (named_so and distinct > 0.5 * len(values)))
