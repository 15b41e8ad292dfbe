"""What the cells of a column mean: missing, a number or a label."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array

MISSING = frozenset({"", "na", "n/a", "nan", "null", "?", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"})
_TRUTH = {"false": "0", "true": "1"}
_SAMPLE = 2000
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)


def name_key(name: str) -> str:
    """Equal for column names that differ only in case or spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def label_key(label: object) -> str:
    """Equal for labels that differ only in case or spacing, or that spell the same number. True is 1."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    return (
        f"{Decimal(text).normalize() + 0:f}" if _NUMBER.fullmatch(text) and len(text) < 28 else _TRUTH.get(text, text)
    )


def is_number(key: str) -> bool:
    return bool(_NUMBER.fullmatch(key))


def missing_keys(data: DataSettings) -> frozenset[str]:
    return MISSING | {label_key(marker) for marker in data.missing}


def missing_numbers(data: DataSettings) -> list[float]:
    return [float(key) for key in missing_keys(data) if _NUMBER.fullmatch(key)]


def labels(cells: pd.Series, data: DataSettings) -> tuple[Array, list[str]]:
    """Each cell's index among the distinct labels, or -1 if it is missing; and those labels as first written."""
    codes, values = pd.factorize(cells)
    absent, spellings, keys = missing_keys(data), {}, []
    for value in values.tolist():
        keys.append(key := label_key(value))
        if key not in absent and key not in spellings:
            spellings[key] = key if isinstance(value, float) else str(value).strip()
    order = {key: index for index, key in enumerate(in_natural_order(spellings))}
    return np.array([*(order.get(key, -1) for key in keys), -1])[codes], [spellings[key] for key in order]


def is_missing(cells: pd.Series, data: DataSettings) -> Array:
    """For a column of text."""
    return cells.fillna("").str.strip().str.lower().isin(missing_keys(data)).to_numpy()


def numbers(cells: pd.Series, data: DataSettings) -> tuple[Array, Array]:
    """The cells as float64 with NaN where there is no finite number, and a mask of those that hold other text."""
    if cells.dtype.kind in "biuf":
        values, strays = cells.to_numpy(np.float64, copy=True, na_value=np.nan), np.zeros(len(cells), bool)
    else:
        values, strays = _parsed(cells.astype("str"), data)
    values[np.isinf(values) | np.isin(values, missing_numbers(data))] = np.nan
    return values, strays


def sample(cells: pd.Series) -> pd.Series:
    """Enough of the cells that are not empty to tell how a column is written, from all parts of it."""
    filled = np.flatnonzero(cells.notna() & (cells != ""))
    return cells.iloc[filled[:: 1 + len(filled) // _SAMPLE]]


def _parsed(cells: pd.Series, data: DataSettings) -> tuple[Array, Array]:
    with suppress(pa.ArrowInvalid):
        return _cast(cells), np.zeros(len(cells), bool)
    text = cells.str.strip().str.lower().str.replace("−", "-", regex=False)
    for word, digit in _TRUTH.items():
        text = text.mask(text == word, digit)
    numeric = text.str.fullmatch(f"{_NUMBER.pattern}|[+-]?inf(inity)?").to_numpy(bool, na_value=False)
    return _cast(text.where(numeric)), ~numeric & ~is_missing(text, data)


def _cast(text: pd.Series) -> Array:
    return np.asarray(pa.array(text).cast(pa.float64())).copy()


def in_natural_order(keys: Iterable[str]) -> list[str]:
    return sorted(keys, key=lambda key: (0, float(key), key) if _NUMBER.fullmatch(key) else (1, 0.0, key))
