"""What a key holder does with a task: publish, cancel, export and prune."""

import os
import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from bgfl.cli.options import (
    Approve,
    Assignments,
    ConsortiumFile,
    IpfsUrl,
    KeyFile,
    TaskNumber,
    Updates,
    client_with_key,
    task_settings,
)
from bgfl.cli.output import AsJson, counted, note, occasional_notes, one_line, say, say_json, size
from bgfl.protocol.errors import InputError, TaskFailedError

if TYPE_CHECKING:
    from bgfl.client.client import Client
    from bgfl.client.views import TaskStatus
    from bgfl.protocol.settings import TaskSettings

app = typer.Typer()


@app.command()
def publish(
    task: Annotated[Path | None, Argument(metavar="[TASK.toml]", help="A task file, as `bgfl init` writes.")] = None,
    wait: Annotated[bool, Option("--wait", help="Stay until the task ends.")] = False,
    validation: Annotated[Path | None, Option(metavar="FILE", help="Instead of the task file's; or `sites`.")] = None,
    assignments: Assignments = None,
    approve: Approve = None,
    resume: Annotated[int | None, Option(metavar="N", help="Carry on with a publish that was interrupted.")] = None,
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    ipfs: IpfsUrl = None,
    as_json: AsJson = False,
) -> None:
    """Publish a task, print its number, and group the nodes that join."""
    if (task is None) == (resume is None) or (task is None and (validation or assignments)):
        raise InputError("give a task file, or else --resume N with no settings")
    settings = task_settings(task, {}, assignments)
    client = client_with_key(consortium, key, ipfs)
    number = _open(client, settings, validation) if resume is None else resume
    client.status(number)  # an unknown number is refused, not printed
    if not as_json:
        print(number, flush=True)
    status = _see_through(client, number, wait)
    if as_json:
        say_json(status)
    for reason, count in Counter(node.reason for node in status.left_out).most_common():
        note(f"{counted(count, 'node')} did not take part, {'each ' * (count > 1)}because {one_line(reason)}.")
    if status.state == "running":
        note(f"Task {number} is running on {counted(status.nodes, 'node')}. Follow it with `bgfl status {number}`.")
    elif status.state == "finished":
        note(f"Task {number} finished: {status.reason}. Save its model with `bgfl export {number} --out DIR`.")
    else:
        raise TaskFailedError(f"task {number} did not finish: {status.reason}")


@app.command()
def cancel(task: TaskNumber, consortium: ConsortiumFile = None, key: KeyFile = None, as_json: AsJson = False) -> None:
    """End a task that you published. Its versions so far can still be exported."""
    status = client_with_key(consortium, key).cancel(task)
    say_json(status) if as_json else say(f"Task {task} is cancelled, after {counted(status.versions, 'version')}.")


@app.command()
def export(
    task: TaskNumber,
    out: Annotated[Path, Option(metavar="DIR", help="Where to save the weights, ONNX, preprocessing and card.")],
    version: Annotated[int | None, Option(metavar="V", help="By default the best on the validation rows.")] = None,
    approve: Approve = None,
    updates: Updates = True,
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    ipfs: IpfsUrl = None,
    as_json: AsJson = False,
) -> None:
    """Save a task's model, once it has been made again from all that it was built on."""
    client = client_with_key(consortium, key, ipfs)
    saved = client.export(task, out, version, approve=approve or (), updates=updates, note=occasional_notes())
    from bgfl.learning.export import CODE, load_export
    from bgfl.learning.onnx_export import export_onnx

    note((model := load_export(out)).provenance.verified or "")
    if model.code is None:
        export_onnx(out)
    else:  # converting would run the publisher's code, which nobody here has approved
        note(f"For ONNX, read {out / CODE} and then run `bgfl onnx {shlex.quote(str(out))}`.")
    if as_json:
        return say_json(saved)
    say(f"Saved version {saved.version} of task {task} in {out}{os.sep}")
    say(f"CID   {saved.cid}")
    return say(f"Next  bgfl predict {shlex.quote(str(out))} FILE")


@app.command()
def prune(
    task: TaskNumber,
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    approve: Approve = None,
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    ipfs: IpfsUrl = None,
    as_json: AsJson = False,
) -> None:
    """Free this site's disk of a task's old member updates. Versions and ledger records stay."""
    from bgfl.ipfs.own_stores import own_stores

    client = client_with_key(consortium, key, ipfs)
    old, others = client.prunable(task), own_stores(client.connection.key)
    stores = [client.kubo, *others]
    before = sum(kubo.stored_bytes() for kubo in stores)
    old = old.model_copy(update={"updates": tuple(cid for cid in old.updates if any(at.holds(cid) for at in stores))})
    if old.updates:
        note(
            f"{counted(len(old.updates), 'member update')} of {counted(old.submissions, 'submission')} can go. "
            "Unless another site keeps them, an audit can then no longer check their verdicts and group averages. "
            f"`bgfl audit {task} --no-updates` still checks signatures, ledger links, versions and credits."
        )
        if not yes:
            typer.confirm(
                f"Remove them from {'every site of the testbed' if others else 'this site'}?", abort=True, err=True
            )
        client.prune(old, approve=approve or (), note=occasional_notes())
        for kubo in others:
            for cid in old.updates:
                kubo.unpin(cid)
            kubo.collect_garbage()
    if as_json:
        say_json(old)
    elif old.updates:
        freed = max(0, before - sum(kubo.stored_bytes() for kubo in stores))
        say(f"Removed {counted(len(old.updates), 'old update')}, which freed {size(freed)}.")
    else:
        say(f"This site keeps no old updates of task {task}. Each site that has nodes prunes its own.")


def _open(client: Client, settings: TaskSettings, validation: Path | None) -> int:
    draft = client.draft(settings, validation, note)
    number = client.open(draft)
    if draft.start.code and client.connection.swarm:
        note(
            f"The task brings code. A site that has not approved it has {settings.selection.window} s "
            f"(selection.window) to run `bgfl approve {number}`."
        )
    return number


def _see_through(client: Client, number: int, wait: bool) -> TaskStatus:
    from bgfl.cli.progress import LiveProgress

    try:
        status = client.start(number, note)
        with LiveProgress() as progress:
            return client.wait(number, progress.progress) if wait else status
    except BaseException:
        if client.reader.state.task(number).state.name == "OPEN":
            note(
                f"Task {number} has no groups yet, and fails if it gets none. "
                f"Carry on with `bgfl publish --resume {number}`, or end it with `bgfl cancel {number}`."
            )
        elif not client.reader.state.task(number).is_over:
            note(f"Task {number} goes on. Follow it with `bgfl status {number}`.")
        raise
