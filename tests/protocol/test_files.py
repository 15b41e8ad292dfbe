import os

import pytest

from bgfl.local.files import PRIVATE, write_atomically


def test_makes_folders_and_replaces_with_the_mode_given(tmp_path):
    path = tmp_path / "new" / "file"
    write_atomically(path, b"old")
    write_atomically(path, b"new", PRIVATE)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("no space")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="no space"):
        write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
