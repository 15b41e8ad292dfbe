"""The choices that a user may leave open: the kind of task, and which columns only identify a row."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from bgfl.data.cells import labels, numbers, sample
from bgfl.data.columns import FEW_VALUES, column_kind, fit_column
from bgfl.data.raw import OwnSource, Source, Table, listed, quoted
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|serial|index|no\.?|nr\.?)$|^id[\W_]|^unnamed: 0$)|[a-z](ID|Id)$")
_WORDS_OF_PROSE = 4
_FOR_TEXT = "To learn from text, give a model file that turns it into tokens, as examples/tickets does"


def choose_data_settings(source: Source, data: DataSettings) -> tuple[DataSettings, list[str]]:
    """Fill in what was left open, and say what was chosen. Raises DataError for a cell that cannot be used."""
    if isinstance(source, OwnSource) and source.as_given and not source.has_pairs:
        return data, []
    several = len(source.targets(data)) > 1
    data, notes = (_choose_for_targets if several else _choose_for_target)(source, data)
    for name in (*data.drop, *data.keep, *data.categories):
        source.column(name)
    if isinstance(source, Table):
        data, about_columns = _choose_for_columns(source, data)
        notes += about_columns
    return data, notes


def _choose_for_target(source: Source, data: DataSettings) -> tuple[DataSettings, list[str]]:
    target, kind, notes = source.target(data), kind_of(source, data), []
    if kind == "classification":
        codes, classes = labels(target, data)
        unlabelled = int((codes < 0).sum())
        if data.kind == "auto":
            notes.append(f"Classification: {quoted(target.name)} has {len(classes)} classes ({listed(classes, 10)}).")
        counts = np.bincount(codes[codes >= 0])
        if data.balance == "auto" and has_rare_class(counts):
            data = data.model_copy(update={"balance": True})
            rarest, share = quoted(classes[counts.argmin()]), counts.min() / counts.sum()
            notes.append(f"Class {rarest} is rare ({share:.1%}), so every class counts equally.")
    else:
        unlabelled = int(np.isnan(source.numbers(target, data)).sum())
        if data.remaining_life:
            notes.append("Regression: the remaining life. Where a file lacks it, a unit failed at its last row.")
        elif data.kind == "auto":
            notes.append(f"Regression: {quoted(target.name)} is a quantity.")
    if unlabelled:
        notes.append(f"{unlabelled:,} of {len(source):,} rows have no target and are skipped.")
    return data.model_copy(update={"kind": kind}), notes


def _choose_for_targets(source: Source, data: DataSettings) -> tuple[DataSettings, list[str]]:
    kind, names = kind_of(source, data), listed([str(cells.name) for cells in source.targets(data)], 10)
    note = f"Regression: {names} are quantities." if kind == "regression" else f"Labels: each of {names} is yes or no."
    return data.model_copy(update={"kind": kind}), [note]


def _choose_for_columns(table: Table, data: DataSettings) -> tuple[DataSettings, list[str]]:
    kept, names = {*map(table.find, (*data.keep, *data.categories))}, input_names(table, data)
    prose = [name for name in names if name not in kept and _is_prose(table.frame[name])]
    identifiers = [name for name in names if is_no_input(table, name, data)]
    fitted = {name: fit_column(table, name, data) for name in names if name not in identifiers}
    kinds = {name: column.kind for name, column in fitted.items() if column}
    categories, dates = ([name for name in kinds if kinds[name] == kind] for kind in ("category", "date"))
    found = {
        "Left out as IDs: {}. List a column in data.keep to use it.": [
            each for each in identifiers if each not in prose
        ],
        f"Left out as free text: {{}}. {_FOR_TEXT}.": prose,
        "Left out as empty: {}.": [name for name in fitted if name not in kinds],
        "Categories: {}.": categories,
        "Dates: {}.": dates,
    }
    # The validation rows alone might show other kinds of column than the whole file does.
    chosen = {"drop": (*data.drop, *identifiers), "categories": tuple(categories)}
    if not table.frame.attrs.get("header", True) and not data.columns:
        chosen["columns"] = tuple(name for name in table.frame.columns if name.startswith("column"))
    return data.model_copy(update=chosen), [note.format(listed(names)) for note, names in found.items() if names]


def kind_of(source: Source, data: DataSettings) -> Literal["classification", "regression"]:
    if data.kind != "auto":
        return data.kind
    if data.remaining_life or data.cap is not None:
        return "regression"
    cells, *others = source.targets(data)
    if others:
        are_labels = all(len(labels(each, data)[1]) <= 2 for each in (cells, *others))
        return (
            "classification" if are_labels or any(_is_text(each, data) for each in (cells, *others)) else "regression"
        )
    values, strays = numbers(cells, data)
    values = values[~np.isnan(values)]
    if not len(values) and not strays.any():
        raise DataError(f"{source.origin}: no row has a value for the target '{cells.name}'")
    distinct = len(np.unique(values))
    if strays.any() and isinstance(source, Table):
        return (
            "regression"
            if column_kind(source, str(cells.name), data) == "number" and distinct != 2
            else "classification"
        )
    if isinstance(source, OwnSource) and source.as_given and cells.dtype.kind in "biu" and values.min() >= 0:
        return "classification"  # as PyTorch's losses take whole numbers
    if distinct <= 2 or strays.any():
        return "classification"
    numbered = not isinstance(source, Table) and pd.api.types.is_integer_dtype(cells) and distinct <= len(values) / 10
    few = distinct <= min(FEW_VALUES, len(values) / 2)
    return "classification" if (numbered or few) and (values == np.rint(values)).all() else "regression"


def _is_text(cells: pd.Series, data: DataSettings) -> bool:
    return bool(numbers(cells, data)[1].mean() > 0.5)


def has_rare_class(counts: Array) -> bool:
    """Whether some class has less than a third of an equal share."""
    return len(counts) > 1 and bool(3 * len(counts) * counts.min() < counts.sum())


def input_names(table: Table, data: DataSettings) -> list[str]:
    ordering = {table.find(name) for name in (data.unit, data.time) if name} - {*map(table.find, data.keep)}
    left_out = {*(cells.name for cells in table.targets(data)), *map(table.find, data.drop), *ordering}
    return [name for name in table.frame.columns if name not in left_out]


def is_no_input(table: Table, name: str, data: DataSettings) -> bool:
    """Whether it holds free text or IDs, and the user has not asked for it."""
    is_kept = name in map(table.find, (*data.keep, *data.categories))
    return not is_kept and (_is_prose(table.frame[name]) or _identifies_rows(table, name, data))


def text_hint(table: Table, data: DataSettings) -> str:
    prose = [name for name in data.drop if table.find(name) and _is_prose(table.column(name))]
    return f", since {listed(prose)} is free text. {_FOR_TEXT}" if prose else ""


def _is_prose(cells: pd.Series) -> bool:
    if cells.dtype != "str" or (some := sample(cells)).nunique() < max(FEW_VALUES, len(some) / 2):
        return False
    return bool(some.str.count(r"[^\W\d]\S*(\s|$)").mean() >= _WORDS_OF_PROSE)


def _identifies_rows(table: Table, name: str, data: DataSettings) -> bool:
    cells, kind, named_so = table.frame[name], column_kind(table, name, data), bool(_ID_NAME.search(name))
    if kind == "date":
        return False
    values, strays = numbers(cells, data)
    if kind == "category" or (named_so and strays.any()):
        distinct = cells.nunique()
        is_code = named_so or (strays.any() and not np.isnan(values).all())
        return bool(distinct > (0.5 if is_code else 0.9) * cells.count() and distinct >= 10)
    values = values[~np.isnan(values)]
    if len(values) < 10 or (values != np.rint(values)).any():
        return False
    distinct = len(pd.unique(values))
    # Measurements within this span would have repeated a value about ten times or more.
    counts_rows = distinct == len(values) and np.ptp(values) < max(1.1 * distinct, distinct**2 / 20)
    return bool(counts_rows or (named_so and distinct > 0.5 * len(values)))
