"""The REST API and the dashboard."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from bgfl.cli.options import ConsortiumFile, IpfsUrl, KeyFile, client_with_key
from bgfl.cli.output import note

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str, Option(metavar="ADDRESS", help="Whoever reaches it can read all but weights.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, metavar="N", help="0 takes a free one.")] = 8000,
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="Made if absent. By default BGFL_TOKEN, or a file in BGFL_HOME.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name to answer to, besides localhost and IP addresses.")
    ] = None,
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    ipfs: IpfsUrl = None,
) -> None:
    """Serve the REST API and the dashboard."""
    from bgfl.api.guards import token_from
    from bgfl.api.server import ApiServer
    from bgfl.local.places import home

    client = client_with_key(consortium, key, ipfs)
    token_file = token_file or (None if os.environ.get("BGFL_TOKEN") else home() / "serve.token")
    server = ApiServer(client, token_from(token_file), host, port, allow_host or ())
    note(f"Dashboard  {server.url}/")
    note(f"REST API   {server.url}/v1/tasks, described at /openapi.json")
    note(f"Token      in {token_file or 'BGFL_TOKEN'}; it is needed to publish, cancel and download")
    server.serve_forever()
