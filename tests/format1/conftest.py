import tarfile

import pytest

from tests.format1.answers import STORED


@pytest.fixture
def unpack(tmp_path):
    """Gives a fresh copy of a folder that the release of format 1 wrote."""

    def unpacked(name):
        with tarfile.open(STORED / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        return tmp_path / name

    return unpacked
