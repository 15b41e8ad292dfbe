"""Options that several commands share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from bgfl.client.client import Client
    from bgfl.protocol.settings import TaskSettings

ConsortiumFile = Annotated[
    Path | None,
    typer.Option(
        "--consortium", metavar="FILE", help="By default BGFL_CONSORTIUM, ./consortium.json or that of `bgfl up`."
    ),
]
KeyFile = Annotated[
    Path | None,
    typer.Option("--key", envvar="BGFL_KEY", metavar="FILE", help="Your key; by default the connection file's."),
]
IpfsUrl = Annotated[
    str | None,
    typer.Option("--ipfs", metavar="URL", help="Your site's Kubo; by default BGFL_IPFS or the connection file's."),
]
SITE_FILE = Path("site.toml")
SiteArgument = Annotated[Path, typer.Argument(metavar="[SITE.toml]", help="The site file.")]


def _remember(digests: list[str] | None) -> list[str] | None:
    if digests:
        from bgfl.learning.approval import approve

        approve(digests)
    return digests


Approve = Annotated[
    list[str] | None,
    typer.Option(
        "--approve", metavar="SHA256", callback=_remember, help="Run a task's or a model's code if it has this digest."
    ),
]
"""For a model's folder it takes effect as it is parsed, and is remembered, so a command need only declare it."""
Updates = Annotated[bool, typer.Option(help="Fetch members' updates and judge them again.")]
TaskNumber = Annotated[int, typer.Argument(metavar="N", help="The task's number.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any task setting, such as training.epochs=3.")
]

Drop = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Columns to leave out.")]


def dropped_columns(lists: Sequence[str] | None) -> list[str] | None:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()] if lists else None


def task_settings(
    base: Path | TaskSettings | None, options: Mapping[str, object], assignments: Sequence[str] | None
) -> TaskSettings:
    """A task file or defaults, changed by the options that were given, and then by `--set`."""
    from bgfl.data.toml_files import read_task_file
    from bgfl.protocol.settings import TaskSettings, parse_assignment

    settings = read_task_file(base) if isinstance(base, Path) else base or TaskSettings()
    given = {name: value for name, value in options.items() if value is not None}
    return settings.changed(given | dict(map(parse_assignment, assignments or ())), "the command line")


def client_for(consortium: Path | None) -> Client:
    from bgfl.client.client import Client

    return Client(consortium)


def client_with_key(consortium: Path | None, key: Path | None, ipfs: str | None = None) -> Client:
    """Asks for the key's password, where there is a key and it has one."""
    from bgfl.cli.unlocking import unlock
    from bgfl.client.client import Client
    from bgfl.client.lookup import find_connection

    connection = find_connection(consortium)
    path = key or connection.key
    return Client(connection, key=unlock(Path(path)) if path else None, ipfs=ipfs)
