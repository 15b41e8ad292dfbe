"""One site's node."""

from pathlib import Path
from typing import Annotated

import typer

from bgfl.cli.daemons import until_stopped
from bgfl.cli.unlocking import unlock

app = typer.Typer()


@app.command()
def node(path: Annotated[Path, typer.Argument(metavar="SITE.toml", help="Names the key and the datasets.")]) -> None:
    """Run a node, which takes part in every task that its site file allows. `bgfl site` runs its Kubo too."""
    from bgfl.node.site_file import read_site_file

    site, connection = read_site_file(path)
    identity = unlock(site.key)
    with until_stopped():
        from bgfl.node.daemon import Node

        Node(site, connection, identity, site_file=path).run()
