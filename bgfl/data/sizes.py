"""How much memory a data file may unpack to. Each packed format is measured before it is read."""

import subprocess
import sys
from math import prod
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bgfl.protocol.errors import DataError
from bgfl.protocol.limits import MIB

MAX_DATA_BYTES = 4096 * MIB
MAX_PACKING = 100
"""Real data seldom packs better than this. A file that does may still unpack to `ALWAYS_ALLOWED`."""
ALWAYS_ALLOWED = 512 * MIB

_VALUE_BYTES = 8
_OPEN_WORKBOOK = """
import resource, sys
from python_calamine import CalamineError, CalamineWorkbook
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]),) * 2)
try:
    with open(sys.argv[1], "rb") as file, CalamineWorkbook.from_filelike(file) as book:
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
except CalamineError:
    pass
"""


def check_size(path: Path, unpacked: int) -> None:
    if unpacked > _limit(path):
        raise _too_large(path, f"{unpacked // MIB:,} MiB")


def check_parquet(path: Path) -> None:
    """Every value counts 8 bytes, as does each row's index. Text counts in full, although a file holds it once."""
    metadata = pq.read_metadata(path)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    size = _VALUE_BYTES * (metadata.num_rows + sum(chunk.num_values for chunk in chunks))
    check_size(path, max(size, sum(chunk.total_uncompressed_size for chunk in chunks)))
    text = list({chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"})
    size += sum(metadata.num_rows * (column.length or 0) for column in metadata.schema)
    if text:
        with pq.ParquetFile(path, read_dictionary=text) as file:
            size += sum(_text_bytes(chunk) for column in file.read(text).columns for chunk in column.chunks)
    check_size(path, size)


def check_arrays(path: Path) -> None:
    """NumPy sets aside the memory that an array's header claims, before it reads any value."""
    size = 0
    with ZipFile(path) as archive:
        for member in archive.infolist():
            size += member.file_size
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    is_first_format = np.lib.format.read_magic(file) == (1, 0)
                    read = (
                        np.lib.format.read_array_header_1_0 if is_first_format else np.lib.format.read_array_header_2_0
                    )
                    shape, _, dtype = read(file)
                size += max(0, prod(shape) * max(1, dtype.itemsize) - member.file_size)
    check_size(path, size)


def check_workbook(path: Path) -> None:
    """No format states its size truly: two far-apart cells stand for all between them, and the reader then aborts.

    So another process opens the workbook first, with no more memory than the limit.
    """
    command = [sys.executable, "-P", "-c", _OPEN_WORKBOOK, str(path), str(_limit(path))]
    if subprocess.run(command, capture_output=True).returncode:
        raise _too_large(path, "more memory than allowed, counting the empty cells between its corners")


def _text_bytes(values: pa.Array) -> int:
    if pa.types.is_dictionary(values.type):
        return int(pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0)
    if pa.types.is_struct(values.type):
        return sum(map(_text_bytes, values.flatten()))
    return _text_bytes(values.values) if pa.types.is_nested(values.type) else int(values.nbytes)


def _limit(path: Path) -> int:
    return min(MAX_DATA_BYTES, max(ALWAYS_ALLOWED, MAX_PACKING * path.stat().st_size))


def _too_large(path: Path, taken: str) -> DataError:
    return DataError(
        f"{path} would take {taken}; the limit for a file of its size is {_limit(path) // MIB:,} MiB. "
        "Leave out rows or columns, or stream them from a Dataset that the model file's load_data returns."
    )
