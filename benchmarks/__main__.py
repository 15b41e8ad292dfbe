"""BGFL beside Flower, NVFlare and plain PyTorch: `python -m benchmarks`. docs/performance.md gives the method."""

import fnmatch
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from benchmarks.cells import CELLS
from benchmarks.results import Results
from benchmarks.sandbox import check_isolation
from benchmarks.systems import ROOT, Figures, Peer, Trial, install_peers
from bgfl.cli.output import note
from bgfl.protocol.errors import BgflError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command(epilog=f"Cells: {', '.join(CELLS)}.")
def bench(
    only: Annotated[str, Option(metavar="A,B", help="Cells or patterns, such as 'w1-*,gas'.")] = "*",
    repeats: Annotated[int, Option(min=0, metavar="N", help="Runs of each cell; 0 prints the kept results.")] = 3,
    add: Annotated[bool, Option("--add", help="Add to these cells' earlier runs, rather than replace them.")] = False,
    tiny: Annotated[bool, Option("--tiny", help="Only see that the cells work; results go to OUT/tiny.")] = False,
    out: Annotated[Path, Option(metavar="DIR", help="Where results are kept.")] = ROOT / "out" / "bench",
    peers: Annotated[Path, Option(metavar="DIR", help="The peers' virtual environment.")] = ROOT / ".venv-peers",
) -> None:
    """Run the cells in turn, and print medians and ratios beside the targets."""
    cells, results, failed = _select(only), Results(out / "tiny" if tiny else out), set()
    if repeats:
        check_isolation()
        if any(isinstance(CELLS[cell][1], Peer) for cell in cells):
            install_peers(peers)
    runs = {cell: results.runs(cell) if add else [] for cell in cells}
    for cell in cells * repeats:  # interleaved, since a machine's speed drifts
        try:
            runs[cell].append(figures := _measure(cell, len(runs[cell]), peers.absolute(), tiny))
        except BgflError as error:
            note(f"{cell} failed: {error}")
            failed.add(cell)
        else:
            note(f"{cell}: {figures['seconds']:.1f} s")
        results.save(cell, runs[cell])
    results.show()
    if failed:
        raise SystemExit(f"Failed: {', '.join(sorted(failed))}")


def _select(patterns: str) -> list[str]:
    cells = []
    for pattern in patterns.split(","):
        if not (found := fnmatch.filter(CELLS, pattern.strip())):
            raise typer.BadParameter(f"no cell matches '{pattern}'; there are {', '.join(CELLS)}", param_hint="--only")
        cells += found
    return list(dict.fromkeys(cells))


def _measure(cell: str, seed: int, peers: Path, tiny: bool) -> Figures:
    workload, system = CELLS[cell]
    workload = workload.tiny() if tiny else workload
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        return {"taken": time.time()} | system(Trial(workload, seed, Path(folder), peers))


if __name__ == "__main__":
    try:
        app(prog_name="python -m benchmarks")
    except BgflError as error:
        raise SystemExit(f"Error: {error}") from None
