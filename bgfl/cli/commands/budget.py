"""What private tasks have cost a site."""

import typer

from bgfl.cli.options import SITE_FILE, SiteArgument
from bgfl.cli.output import AsJson, say_json, say_table

app = typer.Typer()


@app.command()
def budget(path: SiteArgument = SITE_FILE, as_json: AsJson = False) -> None:
    """Show how much privacy each of a site's datasets has spent."""
    from bgfl.node.site_file import read_site_file

    site, _ = read_site_file(path)
    from bgfl.node.privacy import ledger_of

    statements = [ledger_of(site, name).statement() for name in site.datasets]
    if as_json:
        return say_json(statements)
    rows = (
        (each.dataset, f"{each.spent:.3f}", f"{each.delta:g}", each.budget or "", " ".join(map(str, each.tasks)))
        for each in statements
    )
    return say_table(("Dataset", "ε spent", "At δ", "ε allowed", "Private tasks"), rows)
