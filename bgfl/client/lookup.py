"""Finding what a user names: a consortium, a version, a submission."""

import os
from pathlib import Path

from bgfl.chain.connection import Connection
from bgfl.chain.state import Submission, Task, Version
from bgfl.local.places import CONNECTION, default_connection
from bgfl.protocol.errors import InputError, TaskFailedError


class NotFoundError(InputError):
    pass


class NoAccessError(InputError):
    """The caller has no key, or not the one that this takes."""


def find_connection(path: Path | str | None = None) -> Connection:
    if named := path or os.environ.get("BGFL_CONSORTIUM"):
        return Connection.load(Path(named))
    for usual in (Path(CONNECTION), default_connection()):
        if usual.exists():
            return Connection.load(usual)
    raise InputError(f"there is no {CONNECTION} here: give --consortium FILE, set BGFL_CONSORTIUM, or run `bgfl up`")


def find_version(task: Task, number: int | None = None) -> Version:
    """By default the one with the best validation score."""
    if number is not None and not 0 <= number < len(task.versions):
        raise NotFoundError(f"task {task.number} has no version {number}; its last is {task.head.number}")
    if number is not None:
        return task.versions[number]
    if task.best is None:
        raise TaskFailedError(f"task {task.number} has no model{f': {task.reason}' if task.is_over else ' yet'}")
    return task.best


def find_submission(task: Task, number: int) -> Submission:
    if not 1 <= number <= len(task.submissions):
        raise NotFoundError(f"task {task.number} has no submission {number}; it has had {len(task.submissions)}")
    return task.submissions[number - 1]
