"""Dates: reading them, and what a model sees of them."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from bgfl.data.cells import is_missing, sample
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.schema import Cycle
from bgfl.protocol.tensors import Array

DAYS_IN: dict[Cycle, float] = {"day": 1, "week": 7, "year": 365.2425}
_DATE = r"(\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{1,4}|[A-Za-z]{3,9} \d{1,2},? \d{4})([ T,]+\d.{0,30})?"
_TIME = r"\d{1,2}:\d\d(:\d\d)?"
_SHORT_YEAR = re.compile(r"^(\d{1,2}([-/.])\w+\2)(\d\d)\b")


def looks_like_dates(cells: pd.Series, data: DataSettings) -> bool:
    return cells.dtype.kind == "M" or bool(_formats(cells, data))


def as_dates(cells: pd.Series, data: DataSettings) -> pd.Series | None:
    """With NaT for a cell that is no date. None if the cells are not dates, or if 01/02/2024 has two readings."""
    if cells.dtype.kind == "M":
        return cells
    readings = [pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form in _formats(cells, data)]
    most = max((reading.count() for reading in readings), default=0)
    best = [reading for reading in readings if reading.count() == most]
    return best[0] if best and (data.day_first is not None or best[0].equals(best[-1])) else None


def days(dates: pd.Series) -> Array:
    """Since 1970 in UTC, with NaN for a missing date."""
    moments = pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    elapsed: Array = (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return elapsed


def cycles_in(values: Array) -> tuple[Cycle, ...]:
    """Those that the dates show. A cycle that came round only once would be a way to learn single rows by heart."""
    known = values[~np.isnan(values)]
    span = float(np.ptp(known))
    shown: dict[Cycle, bool] = {"day": bool(np.ptp(known % 1)), "week": span >= 21, "year": span >= 360}
    return tuple(cycle for cycle in shown if shown[cycle])


def phases(values: Array, cycle: Cycle) -> Array:
    """The sine and the cosine of each date's place in the cycle, or zeros for a missing date."""
    angles = 2 * np.pi * (values / DAYS_IN[cycle] % 1)
    return np.column_stack([np.nan_to_num(wave(angles)) for wave in (np.sin, np.cos)])


def _formats(cells: pd.Series, data: DataSettings) -> list[str]:
    """Those that the cells may be written in, the preferred one first."""
    if cells.dtype != "str":
        return []
    text = (some := sample(cells))[~is_missing(some, data)]
    dates, times = text[text.str.fullmatch(_DATE)], text[text.str.fullmatch(_TIME)]
    if 2 * len(times) > len(text):
        return ["%H:%M:%S" if times.iloc[0].count(":") == 2 else "%H:%M"]
    if 2 * len(dates) <= len(text):
        return []
    if re.match(r"\d{4}-", first := dates.iloc[0]):
        return ["ISO8601"]
    full = _SHORT_YEAR.sub(r"\g<1>20\3", first)
    if re.match(r"\d{4}", first):
        orders = [False]
    else:
        orders = [True] if re.match(r"\d+\.", first) else [bool(data.day_first), not data.day_first]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when only the other order fits
        forms = [guess_datetime_format(full, dayfirst=order) for order in orders]
    return [form if full == first else form.replace("%Y", "%y") for form in dict.fromkeys(forms) if form]
