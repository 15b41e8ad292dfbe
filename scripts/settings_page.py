"""Writes docs/settings.md from the settings' own descriptions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from bgfl.protocol.base import Record
from bgfl.protocol.settings import TaskSettings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
_OPENING = """\
# Settings

A task file is TOML, and `bgfl init` writes one. `--set KEY=VALUE` changes any setting. Files that it names are found
beside it. A mistyped name is refused, with the nearest valid one. For a table, the `mlp` has
[training defaults of its own](models.md).

| Setting | Default | Meaning |
|---|---|---|
"""


def page() -> str:
    return _OPENING + "".join(_rows(TaskSettings(), ""))


def _rows(section: Record, prefix: str) -> Iterator[str]:
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Record):
            yield from _rows(value, f"{prefix}{name}.")
            continue
        default = "" if value in (None, "", ()) else f"`{json.dumps(value)}`"
        choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
        meaning = f"{field.description} One of {choices}." if ", " in choices else field.description
        yield f"| `{prefix}{name}` | {default} | {meaning} |\n"


def _choices(annotation: object) -> list[object]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


if __name__ == "__main__":
    PAGE.write_text(page())
