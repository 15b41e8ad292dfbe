"""The sites' pooled statistics, as a table and as a page."""

import math
from datetime import UTC, datetime, timedelta
from html import escape

from bgfl.cli.output import figure, one_line, say, say_table
from bgfl.protocol.statistics import ColumnStatistics
from bgfl.publisher.surveying import SurveyResult

_LEVELS, _CATEGORIES_IN_A_LINE, _CATEGORIES_IN_A_PLOT = " ▁▂▃▄▅▆▇█", 4, 30
_MOST_DAYS = 700_000
_WITHHELD = "Sites withhold counts of only a few rows, and leave their most extreme values out of means."
_STYLE = """
body { font: 15px system-ui; margin: 2rem; color-scheme: light dark }
main { display: grid; gap: 2rem; grid-template-columns: repeat(auto-fill, minmax(22rem, 1fr)) }
h2 { font-size: 1.1em; margin: 0; overflow-wrap: anywhere }
table { width: 100%; border-spacing: .4em 1px; font-size: .9em }
th { font-weight: normal; text-align: right; width: 30%; overflow-wrap: anywhere }
td:last-child { text-align: right; width: 1% }
td div { background: #3b7dd8; height: 1em }
"""


def show_statistics(found: SurveyResult) -> None:
    for text in found.notes:
        say(one_line(text))
    if arrays := found.pooled.arrays:
        say(f"Each example is an array of shape {arrays.shape}.")
    say_table(
        ("Column", "Kind", "Gaps", "Mean", "Deviation", "Values"),
        ((each.name, each.kind, f"{each.gaps:,}", *_moments(each), _sketch(each)) for each in found.pooled.all_columns),
    )
    say(_WITHHELD)


def statistics_page(found: SurveyResult) -> str:
    title, notes = f"Statistics of {escape(found.dataset)}", escape(" ".join([*found.notes, _WITHHELD]))
    plots = "".join(map(_plot, found.pooled.all_columns))
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
        f"<h1>{title}</h1><p>{notes}</p><main>{plots}</main></html>\n"
    )


def _moments(column: ColumnStatistics) -> tuple[str, str]:
    if column.spread is None:
        return "", ""
    return _value(column, column.spread.mean), figure(column.spread.deviation) + " days" * (column.kind == "date")


def _value(column: ColumnStatistics, value: float) -> str:
    if column.kind == "date" and abs(value) < _MOST_DAYS:
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(value):%Y-%m-%d %H:%M}"
    return f"{value:.6g}"


def _bars(column: ColumnStatistics) -> list[tuple[str, int]]:
    """Categories from the commonest, or bins by their lower edge."""
    if (spread := column.spread) is None or not spread.bins:
        return sorted(column.categories.items(), key=lambda item: -item[1])
    indices = range(min(spread.bins), max(spread.bins) + 1)
    return [(_value(column, math.ldexp(index, spread.exponent)), spread.bins.get(index, 0)) for index in indices]


def _sketch(column: ColumnStatistics) -> str:
    if not (bars := _bars(column)):
        return "withheld"
    if column.kind == "category":
        more = [f"{len(bars) - _CATEGORIES_IN_A_LINE} more"] * (len(bars) > _CATEGORIES_IN_A_LINE)
        return ", ".join([f"{name:.30} ({count:,})" for name, count in bars[:_CATEGORIES_IN_A_LINE]] + more)
    most = max(1, *(count for _, count in bars))
    return f"{bars[0][0]} {''.join(_LEVELS[-(-8 * count // most)] for _, count in bars)} {bars[-1][0]}"


def _plot(column: ColumnStatistics) -> str:
    bars = _bars(column)[: _CATEGORIES_IN_A_PLOT if column.kind == "category" else None]
    most, (mean, deviation) = max([1, *(count for _, count in bars)]), _moments(column)
    rows = "".join(
        f'<tr><th>{escape(name)}<td><div style="width: {count / most:.1%}"></div><td>{count:,}' for name, count in bars
    )
    about = f"Mean {mean}, deviation {deviation}. " * bool(mean) + f"{column.gaps:,} gaps."
    return f"<section><h2>{escape(column.name)}</h2><p>{about}</p><table>{rows}</table></section>"
