"""Options that several commands share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from bgfl.protocol.settings import TaskSettings

Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any task setting, such as training.epochs=3.")
]


def task_settings(
    base: "Path | TaskSettings | None", options: Mapping[str, object], assignments: Sequence[str] | None
) -> "TaskSettings":
    """A task file or defaults, changed by the options that were given, and then by `--set`."""
    from bgfl.protocol.settings import TaskSettings, parse_assignment, read_task_file

    settings = read_task_file(base) if isinstance(base, Path) else base or TaskSettings()
    given = {name: value for name, value in options.items() if value is not None}
    return settings.changed(given | dict(map(parse_assignment, assignments or ())), "the command line")
