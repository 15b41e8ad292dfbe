"""Reading numbers and dates as a file writes them. The whole file decides, so that every part of it reads alike."""

import numpy as np
import pandas as pd

from bgfl.data.cells import is_missing, name_key, numbers, sample
from bgfl.data.dates import as_dates
from bgfl.protocol.learning_settings import DataSettings

_THOUSANDS = {".": "[, '\u2019\u00a0\u202f]", ",": "[. '\u2019\u00a0\u202f]"}
_WRITTEN_WITH = {
    mark: rf"[+\-−]?(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)([{mark}]\d+)?([eE][+-]?\d+)?"
    for mark, thousands in _THOUSANDS.items()
}
_EXACT = 2.0**53


def settle_notation(frame: pd.DataFrame, data: DataSettings) -> pd.DataFrame:
    """Turn text into numbers or dates where that is certain. The rest stays text, to be refused only if it is used."""
    text = [name for name, kind in frame.dtypes.items() if kind == "str"]
    samples = {name: (cells := sample(frame[name]))[~is_missing(cells, data)] for name in text}
    foreign = {name for name in text if numbers(samples[name], data)[1].any()}
    marks = {name: _decimal_marks(samples[name]) for name in text if foreign}
    shown = {
        possible[0]
        for name, possible in marks.items()
        if len(possible) == 1 and samples[name].str.contains(possible[0], regex=False).any()
    }
    usual = shown.pop() if len(shown) == 1 else data.decimal
    labels = {name_key(name) for name in (*data.all_targets, *data.categories)}
    columns = {}
    for name in frame.columns:
        cells = frame[name]
        if name in samples:
            possible = marks.get(name, [])
            mark = possible[0] if len(possible) == 1 else usual if usual in possible else None
            if mark == "," or (mark and name in foreign):
                cells = _rewritten(cells, mark)
            cells = cells if name_key(name) in labels else _typed(cells, data)
        columns[name] = cells
    settled = pd.DataFrame(columns, frame.index, copy=False)
    settled.attrs = frame.attrs
    return settled


def _decimal_marks(cells: pd.Series) -> list[str]:
    """The marks under which every number among the cells can be read: both for 12 or 1,234, and one for 1,5."""
    fitting = {mark: cells.str.fullmatch(pattern) for mark, pattern in _WRITTEN_WITH.items()}
    count = (fitting["."] | fitting[","]).sum()
    return [mark for mark, fits in fitting.items() if 2 * count > len(cells) and fits.sum() == count]


def _rewritten(cells: pd.Series, mark: str) -> pd.Series:
    plain = cells.str.replace(_THOUSANDS[mark], "", regex=True).str.replace(mark, ".", regex=False)
    return plain.where(cells.str.fullmatch(_WRITTEN_WITH[mark]), cells)


def _typed(cells: pd.Series, data: DataSettings) -> pd.Series:
    if numbers(sample(cells), data)[1].any():
        dates = as_dates(cells, data)
        return cells if dates is None or (dates.isna() & ~is_missing(cells, data)).any() else dates
    values, strays = numbers(cells, data)
    # Long serial numbers would lose their last digits, and with them their identity.
    return cells if strays.any() or (np.abs(values) >= _EXACT).any() else pd.Series(values, cells.index, copy=False)
