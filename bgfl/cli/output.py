"""Printing. Results go to standard output, and progress to standard error."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from pydantic import BaseModel

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
_QUIET_SECONDS = 2
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?|")

SCORES = {"shared": "validation", "sites": "sites'"}
"""What a task's scores are called."""
ROWS = {"shared": "shared validation rows", "sites": "each site's own rows"}


def plain(text: str) -> str:
    """Other people's text, with nothing left that a terminal would act on."""
    return _CONTROL.sub("\ufffd", text)


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def say(text: str = "") -> None:
    print(plain(text))


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def say_json(result: BaseModel | Sequence[BaseModel]) -> None:
    """In ASCII, so that other people's text cannot act on a terminal."""
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(result), indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or cut, so that a CID or an address can be copied. Columns of numbers align to the right."""
    lines = [list(header), *([one_line(cell) for cell in row] for row in rows)]
    columns = []
    for cells in zip(*lines, strict=True):
        align = str.rjust if any(cells[1:]) and all(map(_NUMBER.fullmatch, cells[1:])) else str.ljust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    for line in zip(*columns, strict=True):
        say("  ".join(line).rstrip())


def figure(score: float | None) -> str:
    return "" if score is None else f"{score:#.4g}" if abs(score) < 1000 else f"{score:,.0f}"


def main_metrics(scores: Iterable[str]) -> list[str]:
    """Those of single classes are left to the model card."""
    from bgfl.learning.findings import is_of_one_class

    return [name for name in scores if name != "loss" and not is_of_one_class(name)]


def verdict_words(screened: bool) -> tuple[str, ...]:
    return "helpful" if screened else "not screened", "neutral", "harmful", "absent"


def updates_kind(aggregation: str | None, screened: bool) -> str:
    return f"{aggregation}, {'screened' if screened else 'not screened'}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def occasional_notes() -> Callable[[str], None]:
    """Progress for a check that may take long: nothing at first, and then a line now and again."""
    due = time.monotonic() + _QUIET_SECONDS

    def hear(text: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            note(text)
            due = time.monotonic() + _QUIET_SECONDS

    return hear
