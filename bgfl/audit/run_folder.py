"""The folder that a run leaves: its model, chain and IPFS store, and the task's key."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from bgfl.audit.auditing import audit
from bgfl.audit.report import AuditReport
from bgfl.chain.connection import Connection
from bgfl.chain.state import Task
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.store import TaskStore, fetch_specification
from bgfl.local.files import write_atomically
from bgfl.protocol.envelope import TaskKey
from bgfl.protocol.errors import InputError
from bgfl.protocol.trust import CodeTrust
from bgfl.services.network import CONNECTION, LocalNetwork

TASK = 1
"""A run's chain holds one task."""
REPORT = "report.html"
_KEY, _UNFINISHED, _LOCK = "task.key", ".unfinished", ".lock"
_FOLDERS = ("chain", "ipfs", "logs", "nodes")
_FILES = (CONNECTION, _KEY, REPORT)
_RESULTS = ("model.safetensors", "model.json", "MODEL_CARD.md", "preprocessing.json", "exported_model.py")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def nodes(self) -> Path:
        """The nodes' shares of the data and their own folders, which go when the run ends."""
        return self.path / "nodes"

    def save_key(self, key: TaskKey) -> None:
        write_atomically(self.path / _KEY, key.secret.hex().encode() + b"\n", 0o600)

    def key(self) -> TaskKey | None:
        path = self.path / _KEY
        if not path.exists():
            return None
        with suppress(OSError, ValueError):
            if len(secret := bytes.fromhex(path.read_text())) == len(TaskKey.generate().secret):
                return TaskKey(secret)
        raise InputError(f"{path} is not a task's key")

    def mark_finished(self) -> None:
        (self.path / _UNFINISHED).unlink()

    def audit(self, trust: CodeTrust | None = None, *, updates: bool = True) -> AuditReport:
        key = self.key()
        with self.reopened() as (connection, kubo):

            def open_store(task: Task) -> TaskStore | None:
                return TaskStore(kubo, key, fetch_specification(kubo, task.specification)) if key else None

            return audit(connection, TASK, open_store, trust, updates=updates)

    @contextmanager
    def reopened(self) -> Iterator[tuple[Connection, KuboClient]]:
        """Starts the run's chain and IPFS again."""
        if not (self.path / CONNECTION).exists():
            raise InputError(f"{self.path} is not a folder that `bgfl run` left: it has no {CONNECTION}")
        with self._locked(), LocalNetwork(self.path) as network:
            yield network.connection, KuboClient(network.kubos[0].url)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """For a new run. Only what an unfinished run left is ever replaced."""
        with self._locked():
            if (self.path / _UNFINISHED).exists():
                self._clear()
            if taken := [name for name in (*_RESULTS, *_FOLDERS, *_FILES) if (self.path / name).exists()]:
                raise InputError(f"{self.path} already holds {taken[0]}; choose another --out, or move it away")
            (self.path / _UNFINISHED).touch()
            self.nodes.mkdir(mode=0o700)
            try:
                yield
            finally:
                shutil.rmtree(self.nodes, ignore_errors=True)
                if not (self.path / _KEY).exists():  # nothing was published, so there is nothing to look into
                    self._clear()
                    (self.path / _UNFINISHED).unlink()

    def _clear(self) -> None:
        for name in _FOLDERS:
            shutil.rmtree(self.path / name, ignore_errors=True)
        for name in _FILES:
            (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"another bgfl command is using {self.path}") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        try:
            yield
        finally:
            (self.path / _LOCK).unlink(missing_ok=True)
            lock.release()
            with suppress(OSError):
                self.path.rmdir()  # only if it is empty


def new_folder(stem: str) -> Path:
    """`stem`, `stem-2`, … in the working folder: the first that nobody else has made."""
    for number in itertools.count(1):
        path = Path(stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"cannot make {path} here: {error.strerror}; give --out") from None
        return path
    raise AssertionError
