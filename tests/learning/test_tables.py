"""Files as people save them give the rows of the clean file, or an error that names the line."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.sources import choose_data_settings, read_source
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings

HEADER = ["day", "plant", "air temp", "load", "fault"]
ROWS = [
    ["2024-01-05", "Köln", "20.5", "1200.25", "no"],
    ["2024-02-13", "Lyon", "-3.25", "980", "yes"],
    ["2024-03-07", "Köln", "", "15000.5", "no"],
    ["2024-04-21", "Lyon", "18", "2300.75", "yes"],
    ["2024-05-02", "Köln", "22.125", "40.5", "no"],
]


def text(rows=None, separator=",", end="\n", cell=str):
    rows = [HEADER, *ROWS] if rows is None else rows
    return "".join(separator.join(map(cell, row)) + end for row in rows)


def dates_as(form):
    return text(cell=lambda cell: pd.Timestamp(cell).strftime(form) if cell.startswith("2024-") else cell)


def german(cell):
    return f"{float(cell):,}".translate(str.maketrans(".,", ",.")) if re.fullmatch(r"-?[\d.]+", cell) else cell


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def typed():
    return pd.read_csv(io.StringIO(text()), parse_dates=["day"])


SAVED = {
    "semicolons": text(separator=";"),
    "tabs": text(separator="\t"),
    "bars": text(separator="|"),
    "spaces after commas": text(separator=", "),
    "aligned with spaces": text(separator=" ", end="  \n", cell=lambda cell: f"{cell.replace(' ', '_') or 'NA':>12}"),
    "all quoted": text(cell=lambda cell: f'"{cell}"'),
    "decimal commas and thousands points": text(separator=";", cell=german),
    "quoted decimal commas": text(cell=lambda cell: f'"{german(cell)}"'),
    "BOM and CRLF": "\ufeff" + text(end="\r\n"),
    "CR": text(end="\r"),
    "UTF-16": text(separator="\t").encode("utf-16"),
    "Windows-1252": text().encode("cp1252"),
    "title": "Pumps of the northern plants\n\nExported,2024-06-01\n" + text(),
    "group names": ",,sensors,,\n" + text(),
    "empty rows": text(end="\n\n") + ",,,,\n  \n",
    "empty columns": text(end=",,\n"),
    "separator after the values only": text([HEADER]) + text(ROWS, end=",\n"),
    "R's row labels": text([HEADER, *([str(number), *row] for number, row in enumerate(ROWS, 1))]),
    "pandas' index": text([["", *HEADER], *([str(number), *row] for number, row in enumerate(ROWS))]),
    "no header": text(ROWS),
    "no header, under a title": "Pumps\n" + text(ROWS),
    "joined files": text([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "other case and spacing": text([[" DAY", "Plant ", "Air_Temp", "LOAD", "Fault"], *ROWS]).replace("yes", " Yes"),
    "other order, and one more column": text([[*row[::-1], "note"[: i + 1]] for i, row in enumerate([HEADER, *ROWS])]),
    "a marker for missing": text(cell=lambda cell: cell or "-200.0"),
    "day first": dates_as("%d/%m/%Y"),
    "month first": dates_as("%m/%d/%y"),
    "dotted dates": dates_as("%d.%m.%Y"),
    "month names": dates_as("%d %b %Y"),
    "site.parquet": typed().astype({"plant": "category"}).set_index("day").to_parquet(),
    "site.XLSX": workbook([["Notes"]], [["Pumps"], [], HEADER, *typed().replace(np.nan, None).to_numpy().tolist()]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_files_rows(table, prepare, name):
    settings = {"target": "fault", "missing": -200, "columns": HEADER if "no header" in name else ()}
    blueprint, expected = prepare(table(text(), **settings), **settings)
    assert [column.kind for column in blueprint.data_schema.columns] == ["date", "category", "number", "number"]
    rows = encode(table(SAVED[name], name if "." in name else "b.txt", **settings), blueprint.data_schema)
    np.testing.assert_allclose(rows.x, expected.x, atol=1e-6)
    assert rows.y.tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    "content, message",
    [
        (text().replace("980", "ca. 980"), "line 3: 'ca. 980' in column 'load' is not a number"),
        ("Pumps\n\n" + text().replace("Köln", '"Kö\nln"', 1).replace("980", "x"), "line 6: 'x' in column 'load'"),
        (text().replace("980", "\x1b[2J"), r"line 3: '\\x1b\[2J'"),
        (text().replace("980", "9,80"), "line 3: this row has 6 fields, but the table has 5 columns"),
        (text()[:-5], "line 6: this row has 4 fields"),
        (text().replace("yes", '"yes', 1), "line 3: a quotation mark"),
        (text().replace("load", "day"), "line 1: the header names 'day' twice"),
        (text().replace("load", ""), "line 1: column 4 has values but no name"),
        (text() + "Total,,57,19522,\n", "line 7: 'Total' begins a row of totals"),
        (text().replace("2024-03-07", "2024-03-37"), "line 4: '2024-03-37' in column 'day' is not a date"),
        ("day,fault\n01/02/2024,no\n03/04/2024,yes\n", "line 2: '01/02/2024' .* set data.day_first"),
        ("load;fault\n1,200;no\n980;yes\n1,500;no\n", "line 2: '1,200' .* set data.decimal"),
        ("load,fault\n" + "".join(f"{n}.5 kg,{n % 2}\n" for n in range(30)), "line 2: '0.5 kg' .* not a number"),
        (text(ROWS), "has no header, so its columns are 'column1'"),
        (text().replace("fault", "faults"), "no column 'fault'; the nearest is 'faults'"),
        (text([HEADER]), "has no rows"),
        ("\n\n", "is empty"),
        (bytes(range(256)) * 4, "is not text"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_is_named_with_its_line(table, prepare, content, message):
    with pytest.raises(DataError, match=message):
        prepare(table(content, target="fault"), target="fault")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.npz"])
def test_a_file_that_is_not_what_its_name_says_is_refused(table, name):
    with pytest.raises(DataError, match=name):
        table(text(), name)


def test_settings_settle_what_a_file_leaves_open(table):
    content = "day;load\n01/02/2024;1,200\n03/04/2024;980\n"
    for settings, month, load in (
        ({"day_first": True, "decimal": ","}, 2, 1.2),
        ({"day_first": False, "decimal": "."}, 1, 1200),
    ):
        first = table(content, **settings).frame.iloc[0]
        assert (first["day"].month, first["load"]) == (month, load)


def test_one_column_shows_the_decimal_mark_of_the_others(table):
    assert table("a;b;c\n1,5;1.200;1,200\n2;980;3\n").frame.iloc[0].tolist() == [1.5, 1200, 1.2]


def test_a_header_is_found_without_numbers_below_it_or_with_numbers_in_it(table):
    assert list(table("cap,odour\nflat,none\nbell,foul\nflat,foul\n").frame.columns) == ["cap", "odour"]
    assert len(table("flat,none\nbell,foul\nflat,foul\n")) == 3
    assert list(table("400,410,grade\n1,2,a\n3,4,b\n", target="grade").frame.columns) == ["400", "410", "grade"]
    assert list(table("0,1,2\n5,6,1\n7,8,0\n").frame.columns) == ["0", "1", "2"]


def test_rows_that_were_saved_for_a_node_keep_their_lines(table, tmp_path):
    saved = table("Pumps\n" + text()).take([3, 1]).write(tmp_path / "share")
    assert read_source(saved, DataSettings()).place(0).endswith("site.csv, line 6")


@pytest.mark.parametrize(
    "name, settings, shape, dropped",
    [
        ("occupancy/datatraining.txt", {"target": "Occupancy"}, (8143, 7), ()),
        ("ai4i2020/ai4i2020.csv", {"target": "machine failure"}, (10_000, 14), ("UDI", "Product ID")),
        ("cmapss/train_FD001.txt", {"unit": "column1", "time": "column2", "remaining_life": True}, (20_631, 24), ()),
    ],
)
def test_public_files_read_as_published(public_data, name, settings, shape, dropped):
    source = read_source(public_data / name, DataSettings(**settings))
    data, _ = choose_data_settings(source, DataSettings(**settings))
    assert (encode(source, fit_schema(source, data)).x.shape, data.drop) == (shape, dropped)
