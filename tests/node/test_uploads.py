import random
from contextlib import ExitStack
from pathlib import Path

import pytest

from bgfl.node.uploads import Uploads
from bgfl.protocol.limits import MIB


def files_in(folder):
    return sum(link.readlink().is_relative_to(folder) for link in Path("/proc/self/fd").iterdir() if link.exists())


def cut_off():
    yield b"half"
    raise ConnectionResetError


def test_large_uploads_beyond_two_go_by_the_disk_and_one_that_is_cut_off_gives_its_room_back(tmp_path):
    uploads, on_disk = Uploads(tmp_path), []
    with pytest.raises(ConnectionResetError), uploads.received(cut_off(), 2 * MIB):
        pass
    with ExitStack() as stack:
        for size in (2 * MIB, 3 * MIB, 4 * MIB, 10):
            data = random.Random(size).randbytes(size)
            assert bytes(stack.enter_context(uploads.received([data[:7], data[7:]], size))) == data
            on_disk.append(files_in(tmp_path))
    assert (on_disk, files_in(tmp_path)) == ([0, 0, 1, 1], 0)
