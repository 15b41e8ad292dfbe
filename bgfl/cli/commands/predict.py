"""Using an exported model."""

import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `run` or `export` wrote.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Rows to predict, with or without the target.")],
) -> None:
    """Print a CSV with one prediction for each row of FILE."""
    from bgfl.learning import predict

    predict.predict(folder, file, sys.stdout)
