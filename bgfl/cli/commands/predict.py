"""Using an exported model."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bgfl.cli.output import say

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `run` or `export` wrote.")]


@app.command()
def predict(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Rows to predict, with or without the target.")],
) -> None:
    """Print a CSV with one prediction for each row of FILE."""
    from bgfl.learning import predict

    predict.predict(folder, file, sys.stdout)


@app.command()
def onnx(folder: Folder) -> None:
    """Add model.onnx to a model's folder; preprocessing.json describes its inputs."""
    from bgfl.learning.onnx_export import export_onnx

    say(str(export_onnx(folder)))
