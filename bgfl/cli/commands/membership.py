"""Joining, leaving and moving while a task runs."""

import math
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from bgfl.cli.options import ConsortiumFile, IpfsUrl, KeyFile, TaskNumber, client_for, client_with_key
from bgfl.cli.output import AsJson, one_line, say, say_json, say_table
from bgfl.protocol.errors import InputError

if TYPE_CHECKING:
    from bgfl.client.client import Client

app = typer.Typer()

Group = Annotated[int | None, Option(metavar="G", help="By default the nearest.")]


@app.command()
def newcomers(task: TaskNumber, consortium: ConsortiumFile = None, as_json: AsJson = False) -> None:
    """List the nodes that wait to be enrolled in a running task."""
    from bgfl.chain import moving
    from bgfl.client.viewing import who

    state = client_for(consortium).reader.refresh()
    found = state.task(task)
    waiting = [who(state, address) for address in moving.newcomers(state, found)]
    if as_json:
        say_json(waiting)
    elif waiting:
        say_table(
            ("Node", "Address", "Rows"), ((n.name, n.address, f"{found.claims[n.address].rows:,}") for n in waiting)
        )
    else:
        say(f"No node is waiting to be enrolled in task {task}.")


@app.command()
def enrol(
    task: TaskNumber,
    node: Annotated[str, Argument(metavar="NODE", help="A newcomer's address or name.")],
    group: Group = None,
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    ipfs: IpfsUrl = None,
    as_json: AsJson = False,
) -> None:
    """Seat a newcomer, or a node that left, and pass it the task's keys, as the task's publisher."""
    from bgfl.chain import moving

    client = client_with_key(consortium, key, ipfs)
    state = client.reader.refresh()
    named = [each.address for each in state.members.values() if each.address.lower() == node.lower()]
    named = named or [each.address for each in state.members.values() if each.name == node]
    if len(named) != 1:
        raise InputError(
            f"{len(named) or 'no'} members are called '{node}'; take an address from `bgfl newcomers {task}`"
        )
    moving.enrol(client.signer, state.task(task), client.store(state.task(task)).keys, named[0], group)
    _report(client, task, named[0], as_json)


@app.command()
def move(
    task: TaskNumber,
    group: Group = None,
    position: Annotated[tuple[float, float] | None, Option(metavar="X Y", help="Where it is now, in km.")] = None,
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Move your node to another group."""
    from bgfl.chain import moving

    if position and (group is not None or not all(map(math.isfinite, position))):
        raise InputError("--position takes two finite numbers, and no --group")
    client = client_with_key(consortium, key)
    moving.move(client.signer, client.reader.refresh().task(task), group, position)
    _report(client, task, client.identity.address, as_json)


@app.command()
def leave(task: TaskNumber, consortium: ConsortiumFile = None, key: KeyFile = None, as_json: AsJson = False) -> None:
    """Take your node out of a running task. It keeps its credit, and can read nothing that is made later."""
    from bgfl.chain import moving

    client = client_with_key(consortium, key)
    moving.leave(client.signer, client.reader.refresh().task(task))
    _report(client, task, client.identity.address, as_json)


def _report(client: Client, task: int, address: str, as_json: bool) -> None:
    node = next(each for each in client.credits(task) if each.address == address)
    if as_json:
        say_json(node)
    elif node.group:
        say(f"{one_line(node.name)} is in group {node.group} of task {task}.")
    else:
        say(f"{one_line(node.name)} has left task {task}. The publisher can bring it back with `bgfl enrol`.")
