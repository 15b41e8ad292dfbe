"""Files that unpack to too much, ARFF, and columns of codes or of text."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bgfl.data.sources import choose_data_settings, read_source
from bgfl.learning.export import load_export
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings


def many_rows(path):
    with pq.ParquetWriter(path, (part := pa.table({"y": np.zeros(1 << 20, bool)})).schema) as writer:
        for _ in range(40):
            writer.write_table(part)


def one_long_text(path):
    cells = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["a" * 100_000])
    pq.write_table(pa.table({"y": cells}), path, store_schema=False)


def lying_header(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", header.getvalue())


def far_corners(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["CV900000"] = "y", 1
    book.save(path)


@pytest.mark.parametrize(
    "write, name",
    [(many_rows, "a.parquet"), (one_long_text, "a.parquet"), (lying_header, "a.npz"), (far_corners, "a.xlsx")],
)
def test_a_small_file_that_would_fill_the_memory_is_refused_unread(tmp_path, write, name):
    write(tmp_path / name)
    with pytest.raises(DataError, match=r"would take .* the limit for a file of its size is 512 MiB"):
        read_source(tmp_path / name, DataSettings(target="y"))


def test_a_models_zip_is_measured_too(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("model.json", "{}")
        archive.infolist()[0].file_size = 1 << 30
    with pytest.raises(DataError, match="would take 1,024 MiB"):
        load_export(tmp_path / "model.zip")


def test_arff_is_read_like_the_same_rows_as_csv(table):
    arff = """% Pumps, 2024

@RELATION 'two pumps'
@attribute 'oil heat' NUMERIC
@ATTRIBUTE place\tstring
@attribute state{ok,'worn out'}

@data
% the first
61.5, 'Zürich, east', ok
?,'O\\'Hare','worn out'
"""
    plain = 'oil heat,place,state\n61.5,"Zürich, east",ok\n,O\'Hare,worn out\n'
    found = table(arff, "pumps.arff", target="state")
    expected = table(plain, target="state").frame
    pd.testing.assert_frame_equal(found.frame.reset_index(drop=True), expected.reset_index(drop=True))
    assert found.place(1).endswith("line 11")
    with pytest.raises(DataError, match="line 12: sparse ARFF"):
        table(arff + "{0 3, 2 ok}\n", "sparse.arff", target="state")


@pytest.mark.parametrize(
    "content", ["a,b,y\n", "a;b;y", "Report\n\na,b,y\n", "@relation r\n@attribute y real\n@data\n"]
)
@pytest.mark.parametrize("target", ["y", None])
def test_a_header_alone_is_reported_as_no_rows(table, content, target):
    with pytest.raises(DataError, match="no rows"):
        table(content, target=target)


def chosen(table, **columns):
    frame = pd.DataFrame({"size": np.arange(120) / 7, **columns, "y": [0, 1] * 60})
    return choose_data_settings(table(frame.to_csv(index=False), target="y"), DataSettings(target="y"))


def test_codes_that_are_mostly_numbers_are_ids_or_categories(table):
    numbers = np.random.default_rng(0).integers(10_000, 999_999, 120)
    tickets = [f"PC {number}" if row % 6 == 0 else number for row, number in enumerate(numbers)]
    parts = [f"B-{row % 30}" if row % 30 < 5 else 700 + row % 30 for row in range(120)]
    data, _ = chosen(table, ticket=tickets, part=parts)
    assert (data.drop, data.categories) == (("ticket",), ("part",))


@pytest.mark.parametrize("strays", [["ERR"] * 6, ["12 kg", "13 kg", "9 kg"], ["12kg", "13kg", "9kg"], ["1O7"]])
def test_slips_among_measurements_are_still_reported(table, strays):
    with pytest.raises(DataError, match="is not a number"):
        chosen(table, weight=[*strays, *np.arange(120 - len(strays)) % 50])


def test_text_and_folders_get_a_hint(table, tmp_path):
    _, notes = chosen(table, remark=[f"the pump number {row % 80} leaks a little" for row in range(120)])
    assert any("free text: 'remark'" in note and "examples/tickets" in note for note in notes)
    with pytest.raises(DataError, match=r"is a folder.* load_data"):
        read_source(tmp_path, DataSettings())
