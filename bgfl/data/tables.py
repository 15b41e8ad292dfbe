"""Reading a file into a frame of named columns."""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bgfl.data import arff
from bgfl.data.headers import HEAD_ROWS, Layout, Row, find_layout, has_header_naming, is_blank, is_value
from bgfl.data.notation import settle_notation
from bgfl.data.sizes import check_parquet, check_size, check_workbook
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings

LINE = "__line__"
"""The name of a frame's index, which holds each row's place in the user's file; `attrs["place"]` words that place."""

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_CELLS_AT_ONCE = 1 << 18
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?", re.IGNORECASE)


def read_table(path: Path, data: DataSettings, expected: Iterable[str] = ()) -> pd.DataFrame:
    """`expected` names columns that help to find the header, beside those that the settings name."""
    known = [name for name in (*data.all_targets, data.unit, data.time, *expected) if name]
    suffix = path.suffix.lower()
    if path.is_dir():
        raise DataError(
            f"{path} is a folder. To read one, such as a folder of images for each class, set model.file to a file "
            "that defines load_data(path), as examples/images does"
        )
    check_size(path, path.stat().st_size)
    if suffix in PARQUET:
        frame = _read_parquet(path)
        return frame if frame.index.name == LINE else adopt_frame(frame, path, data)
    rows, place = _sheet_rows(path, known) if suffix in WORKBOOKS else (_text_rows(path), f"{path}, line")
    frame = _assemble(rows, place, data, known)
    frame.attrs["file"] = str(path)
    return settle_notation(frame, data)


def adopt_frame(frame: pd.DataFrame, path: Path | str, data: DataSettings) -> pd.DataFrame:
    """Bring a frame that was made elsewhere into the form that `read_table` gives."""
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame.columns).rename(columns=str)
    if frame.columns.has_duplicates:
        raise DataError(f"{path} has two columns named '{frame.columns[frame.columns.duplicated()][0]:.60}'")
    frame = frame.astype({name: "str" for name, kind in frame.dtypes.items() if kind.kind not in "biufM"})
    frame.index = pd.RangeIndex(1, len(frame) + 1, name=LINE)
    frame.attrs = {"file": str(path), "place": f"{path}, row"}
    return settle_notation(frame, data)


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        check_parquet(path)
        with path.open("rb") as file:
            return pd.read_parquet(file)
    except (ValueError, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read as Parquet: {error}") from None


def _text_rows(path: Path) -> Iterator[Row]:
    # Imported here because nodes that read Parquet start a tenth of a second sooner without them.
    import charset_normalizer
    import clevercsv

    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise DataError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252, nor named .xlsx, .parquet or .npz")
    text = io.TextIOWrapper(io.BytesIO(str(decoded).replace("\0", "").encode()), "utf-8")
    del decoded
    if arff.starts(text):
        yield from arff.rows(text, path)
        return
    sample = "".join(islice(text, 40))[: 1 << 15]
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|", " "])
    separator = (dialect and dialect.delimiter) or ","
    text.seek(0)
    lines = (line.replace("\t", " ").strip() for line in text) if separator == " " else text
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: a quotation mark is misplaced or never closed ({error})") from None


def _sheet_rows(path: Path, known: list[str]) -> tuple[Iterator[Row], str]:
    """Those of the first sheet that names a known column, or else of the largest."""
    from python_calamine import CalamineError, CalamineWorkbook

    check_workbook(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}") from None
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        raise DataError(f"{path} has no rows")

    def rows(index: int) -> Iterator[Row]:
        return enumerate(([_as_typed(cell) for cell in row] for row in sheets[index].iter_rows()), 1)

    by_size = sorted(range(len(sheets)), key=lambda index: -sheets[index].height * sheets[index].width)
    heads = ((i, [cells for _, cells in islice(rows(i), HEAD_ROWS) if not is_blank(cells)]) for i in sorted(by_size))
    chosen = next((index for index, head in heads if has_header_naming(head, known)), by_size[0])
    return rows(chosen), f"{path}, sheet '{sheets[chosen].name}', row"


def _as_typed(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _assemble(rows: Iterator[Row], place: str, data: DataSettings, known: list[str]) -> pd.DataFrame:
    filled = (row for row in rows if not is_blank(row[1]))
    head = list(islice(filled, HEAD_ROWS))
    if len(head) == 1 and not data.columns and not any(map(is_value, head[0][1])):
        raise DataError(f"{place} {head[0][0]}: the file has no rows below this header")
    layout = find_layout(head, place, data, known)
    lines, columns = _columns(chain(head[layout.start :], filled), layout, place)
    frame: pd.DataFrame = pa.table(columns).to_pandas()
    frame.index = pd.Index(np.array(lines), name=LINE)
    frame.attrs = {"place": place, "header": layout.header is not None}
    if len(frame) > 1 and _TOTAL.fullmatch(word := str(frame.iloc[-1, 0])) and (frame.iloc[:, 0] == word).sum() == 1:
        raise DataError(f"{place} {lines[-1]}: '{word}' begins a row of totals, which is no example; remove that row")
    return frame


def _columns(rows: Iterable[Row], layout: Layout, place: str) -> tuple[array[int], dict[str, pa.ChunkedArray]]:
    """Cells go into Arrow a batch at a time, since Python's strings take ten times the memory."""
    lines, width, header = array("q"), layout.width, layout.header
    batch: list[str] = []
    chunks: dict[str, list[pa.Array]] = {name: [] for name in layout.positions}

    def store() -> None:
        cells = pc.utf8_trim_whitespace(pa.array(batch, pa.large_string()))
        for name, position in layout.positions.items():
            chunks[name].append(cells.take(np.arange(position, len(batch), width)))
        batch.clear()

    for line, cells in rows:
        if cells == header:  # files that were joined end to end repeat it
            continue
        lines.append(line)
        batch += cells if len(cells) == width else layout.fitted(cells, f"{place} {line}")
        if len(batch) >= _CELLS_AT_ONCE:
            store()
    store()
    return lines, {name: pa.chunked_array(parts) for name, parts in chunks.items()}
