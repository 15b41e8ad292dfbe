"""A node's own durable state. All else it reads from the chain again when it restarts."""

import shutil
from pathlib import Path

from bgfl.local.buffers import Data
from bgfl.local.files import write_atomically
from bgfl.protocol.messages import Scope


class TaskFolder:
    """Named files for one task, readable only by the node's user."""

    def __init__(self, root: Path, scope: Scope) -> None:
        self._path = root / "tasks" / f"{scope.chain}-{scope.contract}-{scope.task}"

    def read(self, name: str) -> bytes | None:
        path = self._path / name
        return path.read_bytes() if path.exists() else None

    def write(self, name: str, data: Data) -> None:
        write_atomically(self._path / name, [data], 0o600)

    def remove(self, name: str) -> None:
        (self._path / name).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)
