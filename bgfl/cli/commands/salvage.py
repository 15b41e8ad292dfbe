"""Saving the model of a run that did not end."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bgfl.cli.options import Approve, Updates
from bgfl.cli.output import note, occasional_notes, say
from bgfl.protocol.errors import InputError

app = typer.Typer()


@app.command()
def salvage(
    folder: Annotated[Path, Argument(metavar="DIR", help="What `bgfl run` left.")],
    out: Annotated[Path, Option(metavar="DIR", help="Another folder, to save the model in.")],
    version: Annotated[int | None, Option(metavar="V", help="By default the best on the validation rows.")] = None,
    approve: Approve = None,
    updates: Updates = True,
) -> None:
    """Save the best version that a killed run had accepted, to use it or to train on from it."""
    from bgfl.audit.ancestry import check_version
    from bgfl.audit.run_folder import RunFolder
    from bgfl.audit.salvage import reopened
    from bgfl.client.lookup import find_version
    from bgfl.protocol.trust import CodeTrust
    from bgfl.publisher.exporting import check_free, export_version
    from bgfl.verify.context import TaskContext

    if out.resolve() == folder.resolve():
        raise InputError("--out must name another folder than the run's")
    with reopened(RunFolder(folder)) as (chain, task, store):
        chosen, scope = find_version(task, version), chain.connection.scope(task.number)
        check_free(out, scope)
        CodeTrust(code=tuple(approve or ())).check(store.specification, task.publisher)
        context = TaskContext(task, scope, store)
        verified = check_version(context, chosen, occasional_notes(), as_best=version is None, updates=updates)
        export_version(chain, task, store, chosen, out, verified)
    note(verified)
    say(f"Saved version {chosen.number} of {task.head.number} in {out}{os.sep}")
    say(f"Use it    bgfl predict {shlex.quote(str(out))} FILE")
    say(f"Train on  add --set {shlex.quote(f'model.start_from={out}')} to the run's command, with a new --out")
