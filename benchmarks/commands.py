"""How long single commands take, from launch to exit."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.systems import BGFL, ROOT, Bgfl, Figures, Trial
from bgfl.testbed.network import Network


def quick_commands(trial: Trial) -> Figures:
    """Runs the workload, and then asks its chain about it."""
    figures = Bgfl()(trial)
    with _reopened(trial.folder / "run") as consortium:
        commands = {"help_seconds": ("--help",), "status_seconds": ("status", "1", "--consortium", consortium)}
        return figures | {name: statistics.median(_timed(*each) for _ in range(3)) for name, each in commands.items()}


@contextmanager
def _reopened(run: Path) -> Iterator[Path]:
    """The connection file of a run whose chain and IPFS are started again."""
    with Network(run) as network:
        network.connection.save(path := run.parent / "consortium.json")
        yield path


def _timed(*arguments: str | Path) -> float:
    began = time.monotonic()
    subprocess.run([*BGFL, *arguments], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began
