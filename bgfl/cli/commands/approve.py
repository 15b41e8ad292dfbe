"""Reading a task's code before a site agrees to run it."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bgfl.cli.options import SITE_FILE, ConsortiumFile, IpfsUrl, TaskNumber
from bgfl.cli.output import note, one_line, say

app = typer.Typer()


@app.command()
def approve(
    task: TaskNumber,
    yes: Annotated[bool, typer.Option("--yes", help="Approve it without being asked.")] = False,
    site: Annotated[Path | None, typer.Option(metavar="FILE", help="The site file; by default ./site.toml.")] = None,
    consortium: ConsortiumFile = None,
    ipfs: IpfsUrl = None,
) -> None:
    """Show a task's model file, and ask whether this site's node may run it. This command runs none of it."""
    from bgfl.chain.authorship import check_signed
    from bgfl.client.client import Client
    from bgfl.ipfs.store import fetch_specification
    from bgfl.node.site_file import read_site_file
    from bgfl.node.site_setup import approve_code
    from bgfl.protocol.trust import is_listed

    path = site or SITE_FILE
    own = read_site_file(path, may_offer_nothing=True)[0] if site or yes or path.exists() else None
    client = Client(consortium or own.consortium, ipfs=ipfs or own.ipfs) if own else Client(consortium, ipfs=ipfs)
    state = client.reader.refresh()
    check_signed(client.chain, found := state.task(task))
    specification = fetch_specification(client.kubo, found.specification)
    if specification.code is None:
        return note(f"Task {task} brings no code, so it needs no approval.")
    # Python ends a line at a lone carriage return too, so what follows one in a comment is code.
    say(specification.code.replace("\r\n", "\n").replace("\r", "\n").expandtabs())
    note(f"That is the code of task {task}, from {one_line(state.name_of(found.publisher))} ({found.publisher}).")
    note("It would run with all your node's rights.")
    digest = str(specification.code_digest)
    if own is None:
        return note(f'To approve it, add this to your site file:\n\n[trust]\ncode = ["{digest}"]')
    if is_listed(digest, own.trust.code) or is_listed(found.publisher, own.trust.publishers):
        return note(f"{path} already approves it.")
    if not yes and not (sys.stdin.isatty() and typer.confirm("Approve it?", err=True)):
        return note(f"Nothing was changed. `bgfl approve {task} --yes` approves it. Its SHA-256 is {digest}.")
    approve_code(path, digest)
    return note(f"Added its SHA-256, {digest}, to {path}. The node needs no restart.")
