"""One paper's experiments: the runs, which are kept so that a study can be resumed, and the page that reports them."""

import hashlib
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bgfl.local.files import write_atomically
from bgfl.protocol.base import Record
from bgfl.testbed.run import running
from bgfl.testbed.run.running import Scenario
from bgfl.testbed.run.summary import RunSummary

PAGE = "results.md"
Curve = tuple[Sequence[float], Sequence[float]]
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's
_DASHES = ("-", "--", "-.", ":")


class ResultTable(Record):
    title: str
    note: str
    rows: tuple[dict[str, str | int | float | None], ...]


class Results(Record):
    page: str
    quick: bool
    tables: tuple[ResultTable, ...]


class Study:
    """With `quick`, an experiment takes fewer seeds, rounds and points. `only` names the experiments to run."""

    def __init__(self, folder: Path, title: str, *, quick: bool = False, only: Sequence[str] = ()) -> None:
        self.folder, self.quick, self._only = folder, quick, only
        self.seeds = range(1 if quick else 3)
        self.experiments: list[str] = []
        self._tables: list[ResultTable] = []
        self._sections = [f"# {title}", *(["A quick form, with fewer seeds, rounds and points."] * quick)]

    def wants(self, experiment: str) -> bool:
        self.experiments.append(experiment)
        return not self._only or experiment in self._only

    def run(
        self, name: str, scenario: Scenario, inspect: Callable[[Path], dict[str, float]] | None = None
    ) -> RunSummary:
        """`name` tells apart runs of equal settings. What `inspect` measures in the run's folder is added to `test`."""
        settings = hashlib.sha256(scenario.division.settings.to_bytes()).hexdigest()[:8]
        kept = self.folder / "runs" / f"{_slug(name)}{'-quick' * self.quick}-{settings}.json"
        if not kept.exists():
            with tempfile.TemporaryDirectory(prefix="bgfl-") as scratch:
                summary = running.run(replace(scenario, began=time.monotonic()), Path(scratch))
                if inspect and summary.model_cid:
                    summary = summary.model_copy(update={"test": summary.test | inspect(Path(scratch))})
            write_atomically(kept, summary.to_bytes())
            score = summary.test.get(summary.metric)
            outcome = summary.reason if score is None else f"{summary.metric} {score:.4g}"
            print(f"{name}: {outcome}, in {summary.seconds.total:.0f} s", file=sys.stderr, flush=True)
        return RunSummary.from_bytes(kept.read_bytes())

    def table(
        self, title: str, header: Sequence[str], rows: Iterable[Sequence[str | float | None]], note: str = ""
    ) -> None:
        table = ResultTable(title=title, note=note, rows=tuple(dict(zip(header, row, strict=True)) for row in rows))
        self._tables.append(table)
        lines = [header, ["---"] * len(header), *([shown(cell) for cell in row.values()] for row in table.rows)]
        self._add(f"## {title}", note, "\n".join(f"| {' | '.join(line)} |" for line in lines))

    def plot(self, title: str, x: str, y: str, curves: Mapping[str, Curve], *, log_x: bool = False) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 4.2), layout="constrained")
        axes = figure.add_subplot(title=title, xlabel=x, ylabel=y, xscale="log" if log_x else "linear")
        for index, (label, (xs, ys)) in enumerate(curves.items()):
            style = {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}
            axes.plot(xs, ys, label=label, marker="o" if len(xs) < 12 else "", **style)  # type: ignore[arg-type]
        axes.grid(alpha=0.3)
        axes.legend()
        self.folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.folder / f"{_slug(title)}.png", dpi=120)
        self._add(f"![{title}]({_slug(title)}.png)")

    def results(self) -> Results:
        return Results(page=str(self.folder / PAGE), quick=self.quick, tables=tuple(self._tables))

    def _add(self, *sections: str) -> None:
        self._sections += filter(None, sections)
        write_atomically(self.folder / PAGE, "\n\n".join(self._sections).encode() + b"\n")


def mean_score(runs: Iterable[RunSummary], metric: str | None = None) -> float | None:
    """On the test rows; None if any of the runs gave no model."""
    scores = [run.test.get(metric or run.metric) for run in runs]
    return None if None in scores else statistics.fmean(score or 0 for score in scores)


def shown(cell: str | float | None) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
    return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-")
