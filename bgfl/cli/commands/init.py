"""Starting a task file from a data file."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bgfl.cli.options import Approve, Assignments, Drop, dropped_columns, task_settings
from bgfl.cli.output import AsJson, note, say
from bgfl.protocol.errors import InputError

app = typer.Typer()

_TRIAL_ROWS = 1024


@app.command()
def init(
    file: Annotated[Path, Argument(metavar="FILE", help="A table, or an .npz with arrays x and y.")],
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    drop: Drop = None,
    assignments: Assignments = None,
    out: Annotated[Path, Option(metavar="TASK.toml", help="Where to write it.")] = Path("task.toml"),
    force: Annotated[bool, Option("--force", help="Replace the task file if there is one.")] = False,
    approve: Approve = None,
    as_json: AsJson = False,
) -> None:
    """Write a commented task file for a data file, and say what was chosen."""
    out = out / "task.toml" if out.is_dir() else out
    if out.exists() and (not force or out.samefile(file)):
        raise InputError(f"{out} exists already; give another --out, or --force to replace a task file")
    options = {
        "name": file.stem[:100] or None,
        "data.target": target,
        "data.drop": dropped_columns(drop),
    }
    settings = task_settings(None, options, assignments)

    import json
    import shlex

    from bgfl.data.preprocessing import encode
    from bgfl.data.sources import choose_data_settings, read_source
    from bgfl.local.files import write_atomically
    from bgfl.publisher.initial_model import model_code, plan_blueprint, prepare_model
    from bgfl.publisher.task_file import task_file

    source = read_source(file, settings.data, model_code(settings.model))
    data, notes = choose_data_settings(source, settings.data)
    settings = settings.model_copy(update={"data": data})
    blueprint = plan_blueprint(settings, source)
    start = prepare_model(blueprint, settings.seed, encode(source, blueprint.data_schema).spread(_TRIAL_ROWS))
    notes += start.notes
    write_atomically(out, task_file(settings, start.learner.blueprint, notes, out.parent).encode())
    if as_json:
        for text in notes:
            note(text)
        print(json.dumps({"file": str(out), "notes": notes, "data": data.model_dump(mode="json")}, indent=2))
        return
    for text in notes:
        say(text)
    say(f"Wrote {out}. Try it with: bgfl run {shlex.quote(str(out))} --data {shlex.quote(str(file))}")
