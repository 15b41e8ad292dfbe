"""A member's key, and the card that gets it admitted."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from bgfl.cli.output import note, say
from bgfl.cli.unlocking import new_password, unlock
from bgfl.protocol.errors import InputError

if TYPE_CHECKING:
    from bgfl.keys.cards import Card

app = typer.Typer(name="keys", help="Make and inspect encrypted key files.", no_args_is_help=True)

KeyFile = Annotated[Path, Argument(metavar="KEY.json", help="The key file.")]
Host = Annotated[
    str | None, Option("--host", metavar="HOST", help="The name or address at which other sites reach your Kubo.")
]
Port = Annotated[int, Option("--swarm-port", min=1, max=65_535, metavar="PORT", help="The port at which they do.")]


@app.command()
def new(
    path: KeyFile,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Also write a card with this name.")] = None,
    host: Host = None,
    port: Port = 4001,
) -> None:
    """Make a key, and print its address. The password is asked for, or read from BGFL_PASSWORD(_FILE)."""
    from bgfl.keys.cards import Card
    from bgfl.keys.identity import Identity
    from bgfl.keys.keystore import save_identity

    if host and name is None:
        raise InputError("--host goes on a card, which needs --name")
    identity = Identity()
    its_card = None if name is None else Card.of(identity, name, host, port)
    save_identity(path, identity, new_password(path))
    note(f"Wrote {path}. Keep a copy of it and of its password: neither can be recovered.")
    if its_card:
        _write(its_card, path)
    say(identity.address)


@app.command()
def card(
    path: KeyFile,
    name: Annotated[str, Option("--name", metavar="NAME", help="The name that other members see.")],
    host: Host = None,
    port: Port = 4001,
) -> None:
    """Write KEY.card.json, which the administrator needs to admit the key. It holds no secret."""
    from bgfl.keys.cards import Card

    _write(Card.of(unlock(path), name, host, port), path)


@app.command()
def address(path: Annotated[Path, Argument(metavar="FILE", help="A key file, or a *.card.json.")]) -> None:
    """Print the address of a key or a card."""
    from bgfl.keys.cards import Card

    say((Card.load(path) if path.name.endswith(".card.json") else unlock(path)).address)


def _write(made: Card, key: Path) -> None:
    path = key.with_name(f"{key.name.removesuffix('.json')}.card.json")
    made.save(path)
    note(f"Wrote {path}. Send it to the consortium's administrator.")
