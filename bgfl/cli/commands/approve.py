"""Reading a task's code before a site agrees to run it."""

import typer

from bgfl.cli.options import ConsortiumFile, IpfsUrl, TaskNumber
from bgfl.cli.output import note, one_line, say

app = typer.Typer()


@app.command()
def approve(task: TaskNumber, consortium: ConsortiumFile = None, ipfs: IpfsUrl = None) -> None:
    """Show a task's model file, and the line for your site file that approves it. Nothing is run or changed."""
    from bgfl.chain.authorship import check_signed
    from bgfl.client.client import Client
    from bgfl.ipfs.store import fetch_specification

    client = Client(consortium, ipfs=ipfs)
    state = client.reader.refresh()
    check_signed(client.chain, found := state.task(task))
    specification = fetch_specification(client.kubo, found.specification)
    if specification.code is None:
        return note(f"Task {task} brings no code, so it needs no approval.")
    # Python ends a line at a lone carriage return too, so what follows one in a comment is code.
    say(specification.code.replace("\r\n", "\n").replace("\r", "\n").expandtabs())
    note(f"That is the code of task {task}, from {one_line(state.name_of(found.publisher))} ({found.publisher}).")
    note(
        "It would run with all your node's rights. To approve it, add its digest to the site file and restart the node:"
    )
    return note(f'\n[trust]\ncode = ["{specification.code_digest}"]')
