"""Reading a file into a frame of named columns."""

import csv
from pathlib import Path

import pandas as pd

from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings

LINE = "__line__"
"""The name of a frame's index, which holds each row's place in the user's file; `attrs["place"]` names the file."""


def read_table(path: Path, data: DataSettings) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path) if path.suffix == ".parquet" else _read_text(path, data)
    except (ValueError, csv.Error) as error:
        raise DataError(f"{path} cannot be read as a table: {error}") from None
    if frame.index.name != LINE:
        frame.index = pd.RangeIndex(2, len(frame) + 2, name=LINE)
        frame.attrs = {"file": str(path), "place": "line"}
    return frame


def _read_text(path: Path, data: DataSettings) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig") as file:
        dialect = csv.Sniffer().sniff(file.readline(), ",;\t|")
    return pd.read_csv(path, sep=dialect.delimiter, dtype={data.target: "str"}, low_memory=False)
