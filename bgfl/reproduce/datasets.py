"""The public data that the papers use: read from BGFL_DATA_DIR, or else downloaded once from its publisher."""

import gzip
import hashlib
import io
import os
import sys
import urllib.request
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bgfl.local.files import write_atomically
from bgfl.protocol.errors import DataError, UnavailableError
from bgfl.protocol.tensors import Array
from bgfl.services.tools import cache_folder

_DOWNLOAD_SECONDS = 60


@dataclass(frozen=True)
class Published:
    """`url` is a zip archive, or the folder that holds the files. A digest is that of the unpacked contents."""

    url: str
    digests: dict[str, str]


DATASETS = {
    # Candanedo and Feldheim (2016), CC BY 4.0
    "occupancy": Published(
        "https://archive.ics.uci.edu/static/public/357/occupancy+detection.zip",
        {
            "datatraining.txt": "b2c4d0ce2b9e4e453c476f7125ef31aeec2d1f5c7f5572d0e80de3df6521ab56",
            "datatest.txt": "1b92c7c1b2838963464fa891a610cf3c5db4becb7189189b29b330107a584c7f",
            "datatest2.txt": "d026d1bd5aeccd4aff4f3b3710d48e40613bd5fc370db7e61bbdcaa50d985095",
        },
    ),
    # Saxena and Goebel, NASA Ames (2008)
    "cmapss": Published(
        "https://data.nasa.gov/docs/legacy/CMAPSSData.zip",
        {
            "train_FD001.txt": "963b5e22825b34d8b21c69e1aeb4af3e647050eb672ee8834ba4b5d91d2de0f8",
            "test_FD001.txt": "3cda7109ce17bafb5443f2ac926cfcf88154b941b8c4cf95eb55d1ddd6f52851",
            "RUL_FD001.txt": "a19c8ec94931949d0485bdc35118206e9c81c4547b422efb9cf86f4ceddbceca",
        },
    ),
    # LeCun, Cortes and Burges, CC BY-SA 3.0, from the mirror that they allowed the CVDF to keep
    "mnist": Published(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        {
            "train-images-idx3-ubyte.gz": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "train-labels-idx1-ubyte.gz": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "t10k-images-idx3-ubyte.gz": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "t10k-labels-idx1-ubyte.gz": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        },
    ),
}


def dataset_folder(name: str) -> Path:
    """A folder that holds the dataset's files, exactly as they were published."""
    published, given = DATASETS[name], os.environ.get("BGFL_DATA_DIR")
    folder = Path(given or cache_folder() / "data", name)
    if not given and not all((folder / file).exists() for file in published.digests):
        _download(published, folder)
    for file, digest in published.digests.items():
        try:
            is_intact = hashlib.sha256(_unpacked(folder / file)).hexdigest() == digest
        except (OSError, EOFError) as error:
            raise DataError(f"cannot read {folder / file}, which comes from {published.url}: {error}") from None
        if not is_intact:
            raise DataError(f"{folder / file} differs from the file published at {published.url}")
    return folder


@cache
def mnist() -> tuple[Array, Array, Array, Array]:
    """The training images and labels, then the test images and labels. An image is a row of 784 bytes."""
    folder = dataset_folder("mnist")
    train_x, train_y, test_x, test_y = (_unpacked(folder / file) for file in DATASETS["mnist"].digests)

    def images(idx: bytes) -> Array:
        return np.frombuffer(idx, np.uint8, offset=16).reshape(-1, 784)

    def labels(idx: bytes) -> Array:
        return np.frombuffer(idx, np.uint8, offset=8).astype(np.int64)

    return images(train_x), labels(train_y), images(test_x), labels(test_y)


def _unpacked(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def _download(published: Published, folder: Path) -> None:
    print(f"Downloading {published.url} into {folder}", file=sys.stderr)
    try:
        archive = zipfile.ZipFile(io.BytesIO(_fetch(published.url))) if published.url.endswith(".zip") else None
        for file in published.digests:
            write_atomically(folder / file, archive.read(file) if archive else _fetch(published.url + file))
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise UnavailableError(
            f"cannot download {published.url}: {error}; put {', '.join(published.digests)} "
            f"in a folder named {folder.name}, and set BGFL_DATA_DIR to its parent"
        ) from None


def _fetch(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=_DOWNLOAD_SECONDS) as response:
        return bytes(response.read())
