"""What the cells of a column mean: missing, a number or a label."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd

from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array

MISSING = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "?"})
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")


def name_key(name: str) -> str:
    """Equal for column names that differ only in case or spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def label_key(label: object) -> str:
    """Equal for labels that differ only in case or spacing, or that spell the same number."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    return f"{Decimal(text).normalize() + 0:f}" if _NUMBER.fullmatch(text) and len(text) < 28 else text


def missing_keys(data: DataSettings) -> frozenset[str]:
    return MISSING | {label_key(marker) for marker in data.missing}


def labels(cells: pd.Series, data: DataSettings) -> tuple[Array, list[str]]:
    """Each cell's index among the distinct labels, or -1 if it is missing; and those labels as first written."""
    codes, values = pd.factorize(cells)
    absent, spellings, keys = missing_keys(data), {}, []
    for value in values.tolist():
        keys.append(key := label_key(value))
        if key not in absent and key not in spellings:
            spellings[key] = key if isinstance(value, float) else str(value).strip()
    order = {key: index for index, key in enumerate(_in_natural_order(spellings))}
    return np.array([*(order.get(key, -1) for key in keys), -1])[codes], [spellings[key] for key in order]


def numbers(cells: pd.Series, data: DataSettings) -> tuple[Array, Array]:
    """The cells as float64 with NaN where there is no finite number, and a mask of those that hold other text."""
    absent = missing_keys(data)
    if pd.api.types.is_numeric_dtype(cells):
        values, strays = cells.to_numpy(np.float64, copy=True, na_value=np.nan), np.zeros(len(cells), bool)
    else:
        text = cells.astype("str").fillna("").str.strip().str.lower()
        numeric = text.str.fullmatch(_NUMBER.pattern)
        values = text.where(numeric).astype("float64[pyarrow]").to_numpy(np.float64, copy=True, na_value=np.nan)
        strays = (~numeric & ~text.isin([*absent, "inf", "-inf"])).to_numpy()
    markers = [float(key) for key in absent if _NUMBER.fullmatch(key)]
    values[np.isinf(values) | np.isin(values, markers)] = np.nan
    return values, strays


def _in_natural_order(keys: Iterable[str]) -> list[str]:
    return sorted(keys, key=lambda key: (0, float(key), key) if _NUMBER.fullmatch(key) else (1, 0.0, key))
