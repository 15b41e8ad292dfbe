"""Running a paper's experiments."""

import importlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bgfl.cli.output import AsJson, say, say_json, say_table
from bgfl.protocol.errors import InputError

app = typer.Typer()


class Paper(StrEnum):
    BGFL = "bgfl"
    APPFL_MEN = "appfl-men"
    SPLITPRED = "splitpred"


@app.command()
def reproduce(
    paper: Paper,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer seeds, rounds and points.")] = False,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run just this experiment.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default bgfl-reproduce-PAPER.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a paper's experiments, and write tables and plots. Runs already in DIR are not repeated."""
    from bgfl.testbed.forking import warm_up_as_twin

    warm_up_as_twin()
    from bgfl.reproduce.study import Study, shown

    module = importlib.import_module(f"bgfl.reproduce.{paper.name.lower()}")
    study = Study(out or Path(f"bgfl-reproduce-{paper}"), module.TITLE, quick=quick, only=only or ())
    module.reproduce(study)
    if unknown := sorted(set(only or ()) - set(study.experiments)):
        raise InputError(f"{paper} has no experiment '{unknown[0]}'; it has {', '.join(study.experiments)}")
    results = study.results()
    if as_json:
        return say_json(results)
    for table in results.tables:
        say(f"\n{table.title}")
        say_table(list(table.rows[0]), (list(map(shown, row.values())) for row in table.rows))
    return say(f"\nTables and plots: {results.page}")
