"""The option that lets a command run the code in a model's folder."""

from typing import Annotated

import typer


def _remember(digests: list[str] | None) -> None:
    if digests:
        from bgfl.learning.approval import approve

        approve(digests)


Approve = Annotated[
    list[str] | None,
    typer.Option(
        "--approve",
        metavar="SHA256",
        callback=_remember,
        help="Run an exported model's code if it has this digest, now and later.",
    ),
]
"""It takes effect as it is parsed, so a command need only declare it."""
