"""Finding a table's header among titles and notes, and naming its columns."""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import mode

from bgfl.data.cells import name_key
from bgfl.data.raw import faults_stop
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings

HEAD_ROWS = 100
"""The header lies within this many rows that are not blank."""

Row = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

_VALUE = re.compile(r"\s*[+-]?[.,]?\d[\d.,:/ TeE+-]*")


@dataclass(frozen=True)
class Layout:
    """The data begin at index `start` of the head. Rows have `width` cells, of which `positions` names some."""

    header: list[str] | None
    start: int
    width: int
    positions: dict[str, int]

    def fitted(self, cells: list[str], place: str) -> list[str]:
        """A row of another width, which may differ only in empty cells past the last column."""
        needed = max(self.positions.values()) + 1
        if len(cells) < needed or _span(cells) > needed:
            raise DataError(
                f"{place}: this row has {len(cells)} fields, but the table has {needed} columns. "
                "Look for a missing or an extra separator, or remove the line if it is a note."
            )
        return (cells + [""] * self.width)[: self.width]


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell))


def names_column(cells: list[str], known: list[str]) -> bool:
    """Whether a row holds a known name. A few names that are numbers may be there by chance, as values."""
    found = {name_key(cell) for cell in cells} & {name_key(name) for name in known}
    return len(found) > 2 or any(not _VALUE.fullmatch(name) for name in found)


def find_layout(head: list[Row], place: str, data: DataSettings, known: list[str]) -> Layout:
    if not head:
        raise DataError(f"{place} 1: the file is empty")
    rows = [cells for _, cells in head]
    index = _header_index(rows, [*known, *data.columns])
    if index is None:
        return _without_header(head, place, data)
    header, body, where = rows[index], rows[index + 1 :] or rows[index:], f"{place} {head[index][0]}"
    names = [cell.strip() for cell in header[: _span(header)]]
    if _has_row_labels(names, body):
        names.insert(0, "")
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(f"{where}: the header names '{repeated[0]:.60}' twice; give each column a name of its own")
    positions = {name: position for position, name in enumerate(names) if name}
    width = max(len(names), mode(map(len, body)))
    for position in range(min(positions.values()), width):
        unnamed = position >= len(names) or not names[position]
        if unnamed and 2 * sum(not is_blank(cells[position : position + 1]) for cells in body) > len(body):
            raise DataError(
                f"{where}: column {position + 1} has values but no name in the header. "
                "Name it, or look for values that hold the separator, as decimal commas can."
            )
    return Layout(header, index + 1, width, positions)


def has_header_naming(rows: list[list[str]], known: list[str]) -> bool:
    index = _header_index(rows, known) if rows else None
    return index is not None and names_column(rows[index], known)


def _header_index(rows: list[list[str]], known: list[str]) -> int | None:
    """The fullest row that names a known column, or else the fullest one above the first row of values."""
    filled = [sum(1 for cell in cells if cell.strip()) for cells in rows]
    usual = mode(filled[len(rows) // 2 :])
    seen = Counter((position, cell) for cells in rows for position, cell in enumerate(cells) if cell.strip())

    def holds_values(index: int) -> bool:
        cells = rows[index]
        if len(cells) > 2 and [cell for cell in cells if cell] == [str(number) for number in range(filled[index])]:
            return False  # the names that pandas gives
        copies = rows.count(cells) if not index else 1
        return any(_VALUE.fullmatch(cell) or seen[position, cell] > copies for position, cell in enumerate(cells))

    wide = [index for index, count in enumerate(filled) if 2 * count > usual]
    first_values = next((index for index in wide if filled[index] >= min(usual, 3) and holds_values(index)), len(rows))
    above = [index for index in wide if index < first_values]
    # At a site the names are the publisher's, who could otherwise ask whether they are the first row's values.
    last = first_values if faults_stop() or not above else above[-1]
    candidates = [index for index in wide if index <= last and names_column(rows[index], known)] or above
    return max(candidates, key=lambda index: min(filled[index], usual), default=None)


def _has_row_labels(names: list[str], body: list[list[str]]) -> bool:
    """R writes a label before each row, and no name above the labels."""
    one_more = sum(_span(cells) == len(names) + 1 for cells in body)
    return 2 * one_more > len(body) and len({cells[0] for cells in body}) == len(body)


def _without_header(head: list[Row], place: str, data: DataSettings) -> Layout:
    rows = [cells for _, cells in head]
    width = mode(map(len, rows[len(rows) // 2 :]))
    count = max(_span(cells) for cells in rows if len(cells) == width)
    titles = [count > 1 and _span(cells) == 1 and not _VALUE.fullmatch(cells[0]) for cells in rows]
    start = titles.index(False)
    names = list(data.columns) or [f"column{number}" for number in range(1, count + 1)]
    if count < len(names) and width != len(names):
        names = [name for name in names if name_key(name) not in map(name_key, data.all_targets)]
    if not count <= len(names) <= width:
        raise DataError(
            f"{place} {head[start][0]}: the file has no header and {count} columns, "
            f"but data.columns names {len(data.columns)}"
        )
    return Layout(None, start, width, {name: position for position, name in enumerate(names)})


def _span(cells: list[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1].strip()), 0)
