"""A real site: answering an invitation, running, and looking after it."""

import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bgfl.cli.daemons import until_stopped
from bgfl.cli.options import SITE_FILE, SiteArgument
from bgfl.cli.output import AsJson, note, say, say_json, say_table
from bgfl.cli.unlocking import new_password, password_of, unlock
from bgfl.protocol.errors import InputError

app = typer.Typer()


@app.command()
def join(
    invitation: Annotated[str, Argument(metavar="INVITATION", help="The line from the founder, bgfl://...")],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The name that other members see.")] = None,
    dataset: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="Rows to offer to tasks. They stay on this machine.")
    ] = None,
    publisher: Annotated[
        list[str] | None, Option(metavar="ADDRESS", help="Another member whose tasks may use them; '*' for all.")
    ] = None,
    host: Annotated[
        str | None, Option("--host", metavar="HOST", help="This site's name, if others can reach its 4001 and 7000.")
    ] = None,
) -> None:
    """Answer an invitation: make this site's key and files here, and send its card. Again, it learns of new members."""
    from bgfl.keys.cards import Card
    from bgfl.keys.identity import Identity
    from bgfl.keys.keystore import save_identity
    from bgfl.local.files import write_atomically
    from bgfl.local.places import CONNECTION
    from bgfl.node.site_file import SiteFile
    from bgfl.node.site_setup import CARD, KEY, adopt, site_file_text
    from bgfl.services.invitations import HostClient

    desk = HostClient.invited_by(invitation)
    if SITE_FILE.exists():
        if name or dataset or publisher or host:
            raise InputError(f"{SITE_FILE} exists. Change it there, and give this command the invitation alone")
        own = SiteFile.load(SITE_FILE)
        newcomers = adopt(own.consortium, desk.vouched_connection(), own.key)
        say(f"Wrote {own.consortium}." + "".join(f"\nNew member: {address}" for address in sorted(newcomers)))
        return
    if name is None:
        raise InputError("say with --name what the other members are to call this site")
    datasets, key = _datasets(dataset or []), Path(KEY)
    identity = unlock(key) if key.exists() else Identity()
    card = Card.of(identity, name, host)
    text = site_file_text(datasets, list(dict.fromkeys([identity.address, *(publisher or [])])), host)
    connection, password = desk.vouched_connection(), None if key.exists() else new_password(key)
    adopt(Path(CONNECTION), connection, key)
    if password:
        save_identity(key, identity, password)
    card.save(Path(CARD))
    desk.leave_card(card)
    write_atomically(SITE_FILE, text.encode())
    note(
        f"Wrote {key}, {SITE_FILE} and {CONNECTION}. Keep a copy of the key and its password: neither can be recovered."
    )
    note("Tell the founder this site's address, and run `bgfl site`, which starts once it is admitted:")
    say(identity.address)


@app.command()
def site(path: SiteArgument = SITE_FILE) -> None:
    """Run this site: its Kubo, its node and its copy of the chain. Whichever dies is started again."""
    from bgfl.keys.keystore import load_identity
    from bgfl.node.site_file import read_site_file
    from bgfl.node.site_process import SiteProcess

    own, _ = read_site_file(path, may_offer_nothing=True)
    password = password_of(own.key)
    with until_stopped():
        SiteProcess(path, own, load_identity(own.key, password), password).run()


@app.command()
def disclosures(
    path: SiteArgument = SITE_FILE,
    task: Annotated[int | None, Option(metavar="N", help="Only this task's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List what has left this site, when, for which task, and who can read it."""
    from bgfl.chain.client import Chain
    from bgfl.chain.connection import Connection
    from bgfl.keys.keystore import address_in
    from bgfl.node.disclosures import DisclosureLog, published_by
    from bgfl.node.site_file import SiteFile
    from bgfl.protocol.errors import UnavailableError

    own = SiteFile.load(path)
    found = DisclosureLog(own.folder).all()
    try:
        found += published_by(Chain(Connection.load(own.consortium)).reader.refresh(), address_in(own.key))
    except UnavailableError as error:
        note(f"The tasks that this site published are left out, since {error}.")
    found = sorted((each for each in found if task in (None, each.task)), key=lambda each: each.first)
    if as_json:
        return say_json(found)
    if not found:
        return say(f"Nothing has left this site{'' if task is None else f' for task {task}'}.")
    rows = (
        (
            _local(each.first.timestamp()),
            _local(each.last.timestamp()),
            each.task or "",
            each.dataset,
            each.times,
            each.what,
            each.readers,
        )
        for each in found
    )
    return say_table(("First", "Last", "Task", "Dataset", "Times", "What", "Who can read it"), rows)


@app.command()
def doctor(path: SiteArgument = SITE_FILE, as_json: AsJson = False) -> None:
    """Check this site's files, disk, clock and ports, the chain, and the way to each other member."""
    from bgfl.node.doctor import examine

    findings = examine(path)
    if as_json:
        say_json(findings)
    else:
        say_table(("Check", "Result", "Detail"), ((each.check, each.result, each.detail) for each in findings))
    if any(each.result == "FAULT" for each in findings):
        raise typer.Exit(1)


def _datasets(options: list[str]) -> dict[str, Path]:
    datasets: dict[str, Path] = {}
    for option in options:
        name, _, file = option.partition("=")
        if not name or not file or name in datasets:
            raise InputError(
                f"--dataset takes NAME=FILE, such as machines=machines.csv, and each name once: '{option}'"
            )
        if not Path(file).expanduser().exists():
            raise InputError(f"the dataset '{name}' is at {file}, which does not exist")
        datasets[name] = Path(file)
    return datasets


def _local(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
