"""Each cell's runs, kept in a JSON file of its own, and the tables that are printed from them."""

import json
import statistics
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from benchmarks.cells import CELLS, COMPARISONS, Comparison
from benchmarks.systems import Figures
from bgfl.cli.output import say, say_table
from bgfl.local.files import write_atomically

_COLUMNS = {
    "Seconds": "seconds",
    "A round": "round_seconds",
    "Peak MiB": "pss_mib",
    "Rounds": "rounds",
    "Validation": "validation",
    "Accuracy": "accuracy",
    "Updates": "updates",
    "CPU s": "cpu_seconds",
    "Others' CPU s": "other_cpu_seconds",
}


@dataclass(frozen=True)
class Results:
    folder: Path

    def runs(self, cell: str) -> list[Figures]:
        path = self.folder / f"{cell}.json"
        return json.loads(path.read_text()) if path.exists() else []

    def save(self, cell: str, runs: list[Figures]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.folder / f"{cell}.json", json.dumps(runs, indent=1).encode())

    def median(self, cell: str, figure: str) -> float | None:
        values = [run[figure] for run in self.runs(cell) if figure in run]
        return statistics.median(values) if values else None

    def show(self) -> None:
        say_table(("Cell", "Runs", *_COLUMNS, "Seconds, range", "Taken"), map(self._row, filter(self.runs, CELLS)))
        say()
        rows = filter(None, map(self.compare, COMPARISONS))
        say_table(("Measure", "BGFL", "Against", "Its figure", "Ratio", "At most", ""), rows)

    def compare(self, comparison: Comparison) -> tuple[str, ...] | None:
        """A row of the table, once its cells have been run."""
        ours = self.median(comparison.ours, comparison.figure)
        other = self.median(comparison.other, comparison.figure) if comparison.other else 1
        if ours is None or other is None:
            return None
        against = (comparison.other, _number(other), _number(ours / other)) if comparison.other else ("", "", "")
        verdict = "" if comparison.most is None else "met" if ours / other <= comparison.most else "MISSED"
        return comparison.title, _number(ours), *against, _number(comparison.most), verdict

    def _row(self, cell: str) -> tuple[object, ...]:
        runs = self.runs(cell)
        seconds = [run["seconds"] for run in runs]
        medians = (_number(self.median(cell, figure)) for figure in _COLUMNS.values())
        taken = f"{datetime.fromtimestamp(runs[-1]['taken']):%Y-%m-%d %H:%M}"
        return cell, len(runs), *medians, f"{_number(min(seconds))} to {_number(max(seconds))}", taken


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}" if value < 100 else f"{value:,.0f}"
