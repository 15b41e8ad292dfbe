"""Weka's ARFF files, as rows of cells under a header."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from bgfl.data.headers import Row
from bgfl.protocol.errors import DataError

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.IGNORECASE)


def starts(text: TextIO) -> bool:
    """Whether the first line that is no comment names a relation. The text is rewound."""
    first = next((line for _, line in _lines(text)), "")
    text.seek(0)
    return first.lower().startswith("@relation")


def rows(text: TextIO, path: Path) -> Iterator[Row]:
    """SciPy's reader knows neither string attributes nor any text beyond ASCII, and gives no line numbers."""
    lines, names = _lines(text), []
    for number, line in lines:
        if attribute := _ATTRIBUTE.match(line):
            names.append(attribute[attribute.lastindex or 0])
        elif line.lower().startswith("@data"):
            yield number, names
            break
    for number, line in lines:
        if line.startswith("{"):
            raise DataError(f"{path}, line {number}: sparse ARFF is not read; save the rows in full, or as CSV")
        quote = "'" if re.search(r"(^|,)\s*'", line) else '"'
        yield number, next(csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True))


def _lines(text: TextIO) -> Iterator[tuple[int, str]]:
    return ((number, bare) for number, line in enumerate(text, 1) if (bare := line.strip()) and bare[0] != "%")
