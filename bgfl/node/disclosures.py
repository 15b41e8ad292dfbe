"""A site's own record of what has left it."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from bgfl.chain.state import Consortium, Task
from bgfl.protocol.base import Record
from bgfl.protocol.errors import UnavailableError

PUBLIC = "anyone who reaches the chain"
_TABLE = """CREATE TABLE IF NOT EXISTS disclosures (
    task INTEGER, dataset TEXT, what TEXT, readers TEXT, times INTEGER, first REAL, last REAL,
    PRIMARY KEY (task, dataset, what, readers))"""
_ADD = """INSERT INTO disclosures VALUES (:task, :dataset, :what, :readers, 1, :now, :now)
    ON CONFLICT DO UPDATE SET times = times + 1, last = :now"""


class Disclosure(Record):
    """All of one kind in one task. Statistics belong to no task."""

    task: int | None
    dataset: str
    what: str
    readers: str
    times: int
    first: datetime
    last: datetime


class DisclosureLog:
    """Safe to share between threads and processes. It grows by a few rows a task, however long that runs."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "disclosures.sqlite"

    def add(self, task: int | None, dataset: str, what: str, readers: str) -> None:
        with self._opened() as database:
            fields = {"task": task or 0, "dataset": dataset, "what": what, "readers": readers, "now": time.time()}
            database.execute(_ADD, fields)

    def all(self) -> list[Disclosure]:
        if not self._path.exists():
            return []
        with self._opened() as database:
            database.row_factory = sqlite3.Row
            rows = database.execute("SELECT * FROM disclosures").fetchall()
        return [Disclosure(**{**row, "task": row["task"] or None}) for row in rows]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute(_TABLE)
                yield database
        except sqlite3.Error as error:
            raise UnavailableError(f"cannot use {self._path}, without which nothing leaves: {error}") from None


def key_holders(consortium: Consortium, task: Task) -> str:
    holders = sorted(map(consortium.name_of, {task.publisher, *task.readers, *task.sealed_keys}))
    return f"{', '.join(holders)}, and whom the publisher enrols"


def published_by(consortium: Consortium, account: str) -> Iterator[Disclosure]:
    """What left through `bgfl publish`, which is no part of the node. The chain is its record."""
    for task in (task for task in consortium.tasks.values() if task.publisher == account):
        holders, when = key_holders(consortium, task), datetime.fromtimestamp(task.published, UTC)
        given = {"the task's settings, columns and code": "every member", "the initial weights": holders}
        if task.label.scored_by == "shared":
            given["validation ROWS"] = holders
        for what, readers in given.items():
            yield Disclosure(
                task=task.number, dataset=task.label.dataset, what=what, readers=readers, times=1, first=when, last=when
            )
