"""The closing summary of `bgfl run` and `bgfl demo`."""

import os
import shlex

from bgfl.audit.run_folder import REPORT
from bgfl.cli.baselines import show_baselines
from bgfl.cli.output import ROWS, SCORES, figure, main_metrics, say, say_table, size, updates_kind, verdict_words
from bgfl.testbed.run.summary import RunSummary

_VERSIONS_SHOWN = 10


def show_summary(summary: RunSummary) -> None:
    if summary.nodes:
        _show_nodes(summary)
    if summary.site_scores:
        _show_site_scores(summary)
    if summary.history:
        _show_scores(summary)
    if summary.baselines:
        show_baselines(summary.baselines, summary.metric, {node.name: node.rows for node in summary.nodes})
    if summary.model_cid is None:
        if summary.aggregation:
            say()
            _show_kinds(summary)
        return
    folder, seconds, gas = os.path.relpath(summary.folder), summary.seconds, summary.gas
    scores = ", ".join(f"{name} {figure(summary.test[name])}" for name in main_metrics(summary.test))
    say()
    say(f"Finished: {summary.reason}. Version {summary.best_version} of {summary.versions} is the best.")
    if summary.scored_by == "sites" and summary.best_version != summary.versions:
        say("Most organisations scored it above the last version, and it gained them the most.")
    say(f"Test     {scores}")
    _show_kinds(summary)
    say(f"Cost     {seconds.total:.1f} s, {gas.per_update:,} gas an update, {size(summary.bytes.wide_area)} sent")
    if summary.bytes.site:
        say(f"         {size(summary.bytes.site)} between devices within sites")
    if summary.privacy:
        say(f"Privacy  {summary.privacy} at most, for each site")
    say(f"CID      {summary.model_cid}")
    say(f"Saved    {folder}{os.sep}")
    say(f"Report   {folder}{os.sep}{REPORT}")
    say(f"Next     bgfl predict {shlex.quote(folder)} FILE    bgfl audit {shlex.quote(folder)}")


def _show_kinds(summary: RunSummary) -> None:
    say(f"Updates  {updates_kind(summary.aggregation, summary.screened)}")
    say(f"Scores   on {ROWS[summary.scored_by]}")


def _show_nodes(summary: RunSummary) -> None:
    words = verdict_words(summary.screened)
    say()
    say_table(
        ("Group", "Node", "Address", "Rows", "Credit", *map(str.capitalize, words), ""),
        (
            (
                node.group,
                node.name,
                f"{node.address[:10]}…",
                f"{node.rows:,}",
                f"{node.credit:.3f}",
                *(node.verdicts.get(word, "") for word in words),
                ", ".join(["leader"] * node.leads + [f"attacker ({node.attack})"] * bool(node.attack)),
            )
            for node in sorted(summary.nodes, key=lambda node: node.group)
        ),
    )


def _show_site_scores(summary: RunSummary) -> None:
    reported = summary.site_scores
    names = list(dict.fromkeys([summary.metric, *main_metrics(name for each in reported.values() for name in each)]))
    say()
    say_table(
        ("On its own rows", *names),
        ((node.name, *(figure(reported.get(node.address, {}).get(name)) for name in names)) for node in summary.nodes),
    )


def _show_scores(summary: RunSummary) -> None:
    scored = [point.version for point in summary.history]
    shown = {summary.best_version, *scored[:1], *scored[:: -(1 + len(scored) // (_VERSIONS_SHOWN + 1))]}
    say()
    say_table(
        ("Version", "Seconds", f"{SCORES[summary.scored_by].capitalize()} {summary.metric}", ""),
        (
            (
                point.version,
                f"{point.seconds:.1f}",
                figure(point.score),
                "best" * (point.version == summary.best_version),
            )
            for point in summary.history
            if point.version in shown
        ),
    )
