"""Publishing what was uploaded. It is data alone: no setting may name a file on the server, or bring code."""

import errno
import logging
import os
import re
import shutil
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from bgfl.chain.state import State
from bgfl.client.client import Client
from bgfl.data.toml_files import read_toml
from bgfl.protocol.errors import BgflError, InputError, UnavailableError
from bgfl.protocol.limits import MIB
from bgfl.protocol.settings import TaskSettings

log = logging.getLogger(__name__)

MAX_UPLOAD_BYTES = 256 * MIB
_MAX_TASK_FILE_BYTES = MIB
_FRAMES_LOGGED = 20
_ENDING = re.compile(r"(\.[A-Za-z0-9]{1,8}){0,2}\Z")
USING_PYTORCH = threading.Lock()
"""Its seed and its tracer are global, and one model at a time bounds the memory."""


class UploadPublisher:
    def __init__(self, client: Client) -> None:
        self._client = client

    def publish(self, task_file: BinaryIO, validation: BinaryIO | None, validation_name: str) -> int:
        ending = _ENDING.search(validation_name[-20:])
        with _workspace() as folder:
            settings, rows = _settings(task_file, folder / "task.toml"), None
            if validation:
                with (rows := folder / f"validation{ending[0] if ending else ''}").open("wb") as file:
                    shutil.copyfileobj(validation, file)
            draft = self._client.draft(settings, rows, working=USING_PYTORCH)
        number = self._client.open(draft)
        self._start_later(number)
        return number

    def resume(self) -> None:
        """Groups the open tasks of the server's key, which a restart would otherwise leave to fail."""
        reader, address = self._client.reader, self._client.identity.address
        with reader.changed:
            for task in reader.state.tasks.values():
                if task.state == State.OPEN and task.publisher == address:
                    self._start_later(task.number)

    def _start_later(self, number: int) -> None:
        def start() -> None:
            try:
                self._client.group(number)
            except BgflError as error:
                log.warning("task %d could not be grouped: %s. Try `bgfl publish --resume %d`", number, error, number)

        threading.Thread(target=start, name=f"task {number}", daemon=True).start()


@contextmanager
def _workspace() -> Iterator[Path]:
    """A folder for an upload's files. Whatever goes wrong with them becomes an answer that names no path."""
    try:
        with TemporaryDirectory() as folder:
            try:
                yield Path(folder)
            except BgflError as error:
                raise InputError(str(error).replace(folder + os.sep, "")) from None
    except BgflError:
        raise
    except Exception as error:  # the libraries that parse files and build models share no class of error
        log.error("an upload could not be used: %s", traceback.format_exc(limit=-_FRAMES_LOGGED))
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UnavailableError("the server has no room for the upload") from None
        raise InputError(f"the upload cannot be used ({type(error).__name__}); the server's log has more") from None


def _settings(upload: BinaryIO, path: Path) -> TaskSettings:
    if path.write_bytes(upload.read(_MAX_TASK_FILE_BYTES + 1)) > _MAX_TASK_FILE_BYTES:
        raise InputError(f"a task file has at most {_MAX_TASK_FILE_BYTES:,} bytes")
    settings = TaskSettings.from_user(read_toml(path) | {"validation": None}, path.name)  # the upload stands for it
    if settings.model_dump() != settings.without_paths().model_dump():
        raise InputError(
            "a task that names a model file, weights or an example can only be published with `bgfl publish`"
        )
    return settings
