"""The `bgfl` command."""

import atexit
import gc
import importlib
import logging
import os
import pkgutil
import signal
import sys
from typing import Annotated

import typer

from bgfl.cli import commands
from bgfl.cli.output import plain
from bgfl.protocol.errors import BgflError

BRIEF_SPINNING = {"GOMP_SPINCOUNT": "3000", "OPENBLAS_THREAD_TIMEOUT": "12"}
"""PyTorch and NumPy each have a pool of threads. Idle, they would spin for milliseconds on the cores of the other."""

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would print local variables, keys among them
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bgfl {version('bgfl')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Federated learning without a trusted server. Start with `bgfl demo`."""


def main() -> None:
    for name, value in BRIEF_SPINNING.items():
        os.environ.setdefault(name, value)
    # PyTorch's million objects would be searched for garbage again and again on the way in, and once on the way out.
    gc.set_threshold(50_000)
    # Triton takes frozen objects for leaks, and prints each.
    atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else gc.freeze())
    logging.basicConfig(format="%(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="bgfl")
    except BgflError as error:
        print(f"error: {plain(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"error: {plain(str(error))}", file=sys.stderr)
        sys.exit(os.EX_IOERR)
