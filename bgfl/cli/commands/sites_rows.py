"""What the sites' own rows show: their statistics before a task, and a model's scores after it."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bgfl.cli.options import (
    Assignments,
    ConsortiumFile,
    IpfsUrl,
    KeyFile,
    TaskNumber,
    client_for,
    client_with_key,
    task_settings,
)
from bgfl.cli.output import AsJson, figure, note, say, say_json, say_table

app = typer.Typer()


@app.command()
def stats(
    dataset: Annotated[str, Argument(metavar="DATASET", help="The name under which the sites hold it.")],
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column that a task would predict.")] = None,
    page: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with a plot of each column.")
    ] = None,
    assignments: Assignments = None,
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    ipfs: IpfsUrl = None,
    as_json: AsJson = False,
) -> None:
    """Show the sites' pooled statistics, as a publisher. Whatever covers only a few rows is withheld."""
    from bgfl.cli.statistics import show_statistics, statistics_page

    settings = task_settings(None, {"dataset": dataset, "data.target": target}, assignments)
    client, selection = client_with_key(consortium, key, ipfs), settings.selection
    note(f"Waiting up to {selection.window} s for the sites.")
    found = client.stats(dataset, settings.data, selection.participants, selection.window)
    say_json(found) if as_json else show_statistics(found)
    if page:
        page.write_text(statistics_page(found), encoding="utf-8")
        note(f"Wrote {page}.")


@app.command()
def scores(
    task: TaskNumber,
    version: Annotated[int | None, Option(metavar="V", help="By default the result.")] = None,
    alone: Annotated[
        Path | None, Option(metavar="SITE.toml", help="Also train on this site's rows alone. Nothing is sent.")
    ] = None,
    consortium: ConsortiumFile = None,
    as_json: AsJson = False,
) -> None:
    """Show how a model does at each site, in a task with no shared rows."""
    site = None
    if alone:
        from bgfl.node.site_file import read_site_file

        site, _ = read_site_file(alone)
    client = client_with_key(consortium or site.consortium, site.key, site.ipfs) if site else client_for(consortium)
    found = client.scores(task, version)
    if site:
        from bgfl.node.alone import score_alone

        note("Training on this site's rows alone.")
        chosen = client.reader.state.task(task)
        found = found.model_copy(update={"alone": score_alone(site, client.signer, chosen, client.store(chosen))})
    if as_json:
        return say_json(found)
    names = list(dict.fromkeys([found.metric, *found.pooled]))
    lines = [(each.name, each.scores, each.first_scores) for each in found.sites] + [("Pooled", found.pooled, {})]
    lines += [("This site alone", found.alone, {})] if found.alone else []
    say(f"Version {found.version} of task {task}, as each site reports it for the rows that it holds out.")
    return say_table(
        ("Site", *names, f"{found.metric} of version 0"),
        (
            (who, *(figure(now.get(name)) for name in names), figure(first.get(found.metric)))
            for who, now, first in lines
        ),
    )
