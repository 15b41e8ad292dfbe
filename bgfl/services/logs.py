"""Keeping a log small while another process, such as Kubo, holds it open."""

import os
import shutil
from contextlib import closing, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from bgfl.protocol.limits import MIB

LARGEST_LOG = 10 * MIB
_OLDER_LOGS = 2


def rotate_if_large(log: Path) -> None:
    """A link, such as /dev/stderr, is left alone. A full disk only puts it off."""
    with suppress(OSError):
        if log.lstat().st_size > LARGEST_LOG:
            with closing(RotatingFileHandler(log, backupCount=_OLDER_LOGS, delay=True)) as handler:
                handler.rotator = _copy_and_empty
                handler.doRollover()


def _copy_and_empty(log: str, older: str) -> None:
    """The writer would follow a renamed file. It appends, so it goes on at the start of an emptied one."""
    shutil.copy(log, older)
    os.truncate(log, 0)
