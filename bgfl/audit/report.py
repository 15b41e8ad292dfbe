"""What an audit found."""

from collections.abc import Callable

from bgfl.protocol.base import Record

type Notes = Callable[[str], None]
"""Hears how far a long check has got, many times a second."""


def unsaid(text: str) -> None:
    pass


class Finding(Record):
    """`submission` is the one at or after which the task first went wrong, and 0 stands for its publication."""

    submission: int
    where: str
    fault: str
    signers: dict[str, str]
    """The part that each played, by address."""


class AuditReport(Record):
    task: int
    passed: bool
    with_key: bool
    checked: dict[str, int]
    unchecked: tuple[str, ...]
    doubts: tuple[str, ...]
    finding: Finding | None
