"""Using an exported model, with no chain."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bgfl.cli.options import Approve
from bgfl.cli.output import AsJson, note, say, say_table

app = typer.Typer()

Folder = Annotated[Path, Argument(metavar="DIR", help="A folder that `run` or `export` wrote, or a downloaded zip.")]
Labelled = Annotated[Path, Argument(metavar="FILE", help="Rows with the target.")]


@app.command()
def predict(
    folder: Folder,
    file: Annotated[Path, Argument(metavar="FILE", help="Rows to predict, with or without the target.")],
    approve: Approve = None,
) -> None:
    """Print a CSV with one prediction for each row of FILE."""
    from bgfl.learning import predict

    predict.predict(folder, file, sys.stdout, _warn)


@app.command()
def evaluate(folder: Folder, file: Labelled, approve: Approve = None, as_json: AsJson = False) -> None:
    """Score a model on a local file."""
    from bgfl.learning.trained import TrainedModel

    metrics = TrainedModel(folder, warn=_warn).evaluate(file)
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        say_table(("Metric", "Value"), [(name, f"{value:#.4g}") for name, value in metrics.items()])


@app.command()
def tune(
    folder: Folder,
    file: Labelled,
    out: Annotated[Path, Option(metavar="DIR", help="Where to save the tuned model.")],
    rounds: Annotated[int, Option(min=1, metavar="N", help="Steps of the task's own training to try.")] = 10,
    learning_rate: Annotated[float | None, Option(metavar="RATE", help="By default a third of the task's.")] = None,
    approve: Approve = None,
    as_json: AsJson = False,
) -> None:
    """Fine-tune a model on a local file. A fifth of its rows are held out to choose the best round."""
    from bgfl.learning import tuning
    from bgfl.learning.trained import TrainedModel

    result = tuning.tune(TrainedModel(folder, warn=_warn), file, out, rounds, learning_rate)
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    scores = [(name, *(f"{each[name]:#.4g}" for each in (result.before, result.after))) for name in result.after]
    say(f"Trained on {result.rows:,} rows, and scored on {result.held_out:,} others.")
    say_table(("Metric", "Before", "After"), scores)
    say(f"Round {result.round} was best." if result.round else "No round did better, so the weights are unchanged.")
    say(f"Next  bgfl predict {shlex.quote(str(out))} FILE")


@app.command()
def onnx(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `run` or `export` wrote.")],
    approve: Approve = None,
) -> None:
    """Add model.onnx, which takes raw columns, to a model's folder."""
    from bgfl.learning.onnx_export import export_onnx

    say(str(export_onnx(folder)))


def _warn(text: str) -> None:
    note(f"warning: {text}")
