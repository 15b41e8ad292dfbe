"""The table of `bgfl run --baselines`."""

from collections.abc import Mapping

from bgfl.cli.output import figure, main_metrics, say, say_table
from bgfl.learning.findings import Baselines


def show_baselines(baselines: Baselines, metric: str, rows: Mapping[str, int]) -> None:
    """`rows` has each node's count, by its name."""
    names = main_metrics(baselines.federation)
    lines = [(f"{name} alone", rows.get(name, 0), scores) for name, scores in baselines.alone.items()]
    total = sum(rows.values())
    lines += [("Federation", total, baselines.federation), ("Pooled", total, baselines.pooled)]
    say()
    say_table(
        ("Trained by", "Rows", *(f"Test {name}" for name in names)),
        ((who, f"{count:,}", *(figure(scores.get(name)) for name in names)) for who, count, scores in lines),
    )
    if verdict := baselines.verdict(metric):
        say(verdict)
