"""The folder that a run leaves: its model, chain and IPFS store, and the task's key."""

import itertools
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from bgfl.audit.auditing import Audit
from bgfl.audit.report import AuditReport, Notes, unsaid
from bgfl.chain.connection import Connection
from bgfl.chain.state import State, Task
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.store import TaskStore, fetch_specification
from bgfl.keys.keyring import KeyRing
from bgfl.local.files import write_atomically
from bgfl.local.places import CONNECTION
from bgfl.protocol.errors import InputError, ProtocolError
from bgfl.protocol.trust import CodeTrust
from bgfl.services.kubo import SWARM_KEY_BYTES, Kubo

TASK = 1
"""A run's chain holds one task."""
REPORT = "report.html"
_KEY, _UNFINISHED, _FRUITLESS, _LOCK = "task.key", ".unfinished", ".fruitless", ".lock"
_JOURNAL = "chain/journal"
_FOLDERS = ("chain", "ipfs", "logs", "nodes")
_FILES = (CONNECTION, _KEY, REPORT, _FRUITLESS)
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

    def save_keys(self, keys: KeyRing) -> None:
        write_atomically(self.path / _KEY, keys.to_bytes().hex().encode() + b"\n", 0o600)

    def keys(self) -> KeyRing | None:
        path = self.path / _KEY
        try:
            return KeyRing.from_bytes(bytes.fromhex(path.read_text())) if path.exists() else None
        except OSError, ValueError, ProtocolError:
            raise InputError(f"{path} is not a task's key") from None

    def mark_finished(self) -> None:
        (self.path / _UNFINISHED).unlink()

    def mark_fruitless(self) -> None:
        """Its task failed before any version was accepted."""
        (self.path / _FRUITLESS).touch()

    @property
    def is_export(self) -> bool:
        """Whether it holds a model alone, whose task is on a standing consortium."""
        return (self.path / "model.json").exists() and not any((self.path / name).exists() for name in (_JOURNAL, _KEY))

    def audit(self, trust: CodeTrust | None = None, *, updates: bool = True, note: Notes = unsaid) -> AuditReport:
        """Changes nothing in the folder, which may be read-only."""
        for name in (CONNECTION, _JOURNAL):
            if not (self.path / name).exists():
                raise InputError(f"{self.path} is not a folder that `bgfl run` left: it has no {name}")
        keys, current = self.keys(), Audit(Connection.load(self.path / CONNECTION), TASK, note)
        has_model = any((self.path / name).exists() for name in _RESULTS)
        current.load_model(self.path if has_model else None)
        with (self.path / _JOURNAL).open("rb") as journal:
            task = current.read_journal(journal)
        if task is None:
            return current.report()
        if not task.is_over or (task.state == State.FINISHED and (self.path / _UNFINISHED).exists() and not has_model):
            current.fail("the run's end", "the run was stopped before it ended, or its journal has been cut short")
        with self.files() as kubo:

            def open_store(task: Task) -> TaskStore | None:
                return TaskStore(kubo, keys, fetch_specification(kubo, task.specification)) if keys else None

            current.check_files(task, open_store, trust, updates=updates)
        return current.report()

    @contextmanager
    def files(self) -> Iterator[KuboClient]:
        """A new Kubo, with a link to every block that any of the run's sites holds."""
        with tempfile.TemporaryDirectory(prefix="bgfl-") as repo, Kubo(Path(repo), os.urandom(SWARM_KEY_BYTES)) as kubo:
            for block in self.path.absolute().glob("ipfs/*/blocks/*/*.data"):
                link = kubo.repo / "blocks" / block.parent.name / block.name
                link.parent.mkdir(exist_ok=True)
                if not link.exists():
                    link.symlink_to(block)
            yield KuboClient(kubo.url)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """For a new run. An earlier one is replaced only if it is known to have learnt nothing."""
        with self._locked():
            if (self.path / _UNFINISHED).exists():
                if (self.path / _KEY).exists() and not (self.path / _FRUITLESS).exists():
                    raise InputError(
                        f"{self.path} holds a run that did not finish. Save its best version with `bgfl salvage "
                        f"{shlex.quote(str(self.path))} --out MODEL`; then delete it, or choose another --out"
                    )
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
