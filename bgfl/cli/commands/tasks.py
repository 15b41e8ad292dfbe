"""Reading the chain. None of these needs a key or PyTorch."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

import typer

from bgfl.cli.options import ConsortiumFile, TaskNumber, client_for
from bgfl.cli.output import (
    ROWS,
    SCORES,
    AsJson,
    counted,
    figure,
    one_line,
    say,
    say_json,
    say_table,
    updates_kind,
    verdict_words,
)

if TYPE_CHECKING:
    from bgfl.client.views import Credit, NodeView, TaskStatus, Wait

app = typer.Typer()

_NAMES_SHOWN = 8
_VALUE_WIDTH = 80


@app.command()
def tasks(consortium: ConsortiumFile = None, as_json: AsJson = False) -> None:
    """List the consortium's tasks."""
    found = client_for(consortium).tasks()
    if as_json:
        say_json(found)
    elif not found:
        say("No task has been published. Start one with `bgfl publish TASK.toml`.")
    else:
        rows = (
            (
                task.task,
                task.name,
                task.state,
                f"{task.round}/{task.rounds}",
                task.nodes,
                task.versions,
                "" if task.best_score is None else f"{task.metric} {figure(task.best_score)}",
                f"{task.published.astimezone():%Y-%m-%d %H:%M}",
            )
            for task in found
        )
        say_table(("Task", "Name", "State", "Round", "Nodes", "Versions", "Best", "Published"), rows)


@app.command()
def status(task: TaskNumber, consortium: ConsortiumFile = None, as_json: AsJson = False) -> None:
    """Show a task's progress and settings, who it waits for, and why a node did not join."""
    found = client_for(consortium).status(task, ask_leaders=True)
    say_json(found) if as_json else _show_status(found)


@app.command()
def credits(
    task: Annotated[int | None, typer.Argument(metavar="[N]", help="The task's number.")] = None,
    consortium: ConsortiumFile = None,
    as_json: AsJson = False,
) -> None:
    """Show each node's credit in a task, or with no task, its reputation."""
    client = client_for(consortium)
    if task is None:
        (say_json if as_json else _show_nodes)(client.nodes())
    else:
        (say_json if as_json else _show_credits)(client.credits(task))


@app.command()
def models(task: TaskNumber, consortium: ConsortiumFile = None, as_json: AsJson = False) -> None:
    """List a task's versions with their scores, CIDs and digests."""
    versions = client_for(consortium).models(task)
    if as_json:
        return say_json(versions)
    rows = (
        (each.version, each.group or "", figure(each.score), "best" * each.best, each.cid, each.digest)
        for each in versions
    )
    return say_table(("Version", "Group", "Score", "", "CID", "Digest"), rows)


def _show_status(task: TaskStatus) -> None:
    say(f"Task {task.task}, {one_line(task.name)}: {task.state}{f', because {task.reason}' if task.reason else ''}")
    if task.description:
        say(f"About     {one_line(task.description)}")
    say(f"Publisher {one_line(task.publisher.name)}, on dataset '{one_line(task.dataset)}'")
    if task.privacy:
        say(f"Privacy   {task.privacy} at most, for each site")
    if task.started:
        say(f"Progress  round {task.round} of {task.rounds}, {counted(task.versions, 'version')}")
        say(f"Updates   {updates_kind(task.aggregation, task.screened)}")
        say(f"Scores    on {ROWS[task.scored_by]}")
    else:
        say(f"Joined    {counted(task.nodes, 'node')}")
    if task.best_version is not None:
        say(f"Best      version {task.best_version}, {SCORES[task.scored_by]} {task.metric} {figure(task.best_score)}")
        say(f"CID       {task.model_cid}")
    if task.vetting:
        say(f"Check     {task.vetting.state.capitalize()}. {task.vetting.summary}")
        for heading, names in (("Accepted", task.vetting.accepted_by), ("Opposed", task.vetting.opposed_by)):
            if names:
                say(f"{heading:9} by {one_line(_some(names))}")
    _show_settings(task)
    if task.groups:
        say()
        rows = (
            (g.group, len(g.members), g.leader.name if g.leader else "", g.turn or "", g.state) for g in task.groups
        )
        say_table(("Group", "Nodes", "Leader", "Turn", "State"), rows)
    if task.waiting:
        say()
        waits = ((_what(wait), _some([node.name for node in wait.who]), _when(wait.until)) for wait in task.waiting)
        say_table(("Waiting for", "From", "Until"), waits)
    if task.faults:
        say()
        say_table(("Training fails at", "With (its own log has the rest)"), ((n.name, n.reason) for n in task.faults))
    if task.disputes:
        say()
        disputes = ((d.submission, d.by.name, d.outcome, d.versions_undone or "") for d in task.disputes)
        say_table(("Disputed submission", "By", "Outcome", "Versions undone"), disputes)
    if task.left_out:
        say()
        say_table(("Not taking part", "Why"), ((node.name, node.reason) for node in task.left_out))


def _show_settings(task: TaskStatus) -> None:
    from bgfl.client.specifications import beyond_defaults

    if task.settings is None:
        say("\nIPFS has not supplied the task's settings.")
    elif changed := beyond_defaults(task.settings):
        say()
        rows = ((name, shorten(json.dumps(value), _VALUE_WIDTH, placeholder=" …")) for name, value in changed.items())
        say_table(("Setting", "Value, where it is not the default"), rows)


def _show_credits(found: Sequence[Credit]) -> None:
    if not found:
        return say("No node has been seated in this task.")
    words = verdict_words(screened=not any("not screened" in node.verdicts for node in found))
    rows = (
        (
            node.group or "",
            node.name,
            node.address,
            f"{node.rows:,}",
            f"{node.credit:.3f}",
            *(node.verdicts.get(word, "") for word in words),
            "leader" * node.leads if node.group else "left",
        )
        for node in found
    )
    return say_table(("Group", "Node", "Address", "Rows", "Credit", *map(str.capitalize, words), ""), rows)


def _show_nodes(found: Sequence[NodeView]) -> None:
    rows = ((n.name, n.address, f"{n.reputation:.3f}", len(n.tasks), "revoked" * n.revoked) for n in found)
    say_table(("Node", "Address", "Reputation", "Tasks", ""), rows)


def _what(wait: Wait) -> str:
    return {
        "join": "an answer",
        "grouping": "groups to be formed",
        "update": f"updates for group {wait.group}'s step",
        "submission": f"group {wait.group}'s submission",
        "vote": f"votes on submission {wait.submission}",
        "dispute": f"votes on the dispute of submission {wait.submission}",
        "closing": "word that nothing is disputed",
        "election": f"a leader for group {wait.group}",
    }[wait.what]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)


def _when(until: datetime) -> str:
    left = round((until - datetime.now(UTC)).total_seconds())
    return f"{until.astimezone():%Y-%m-%d %H:%M:%S} ({f'in {timedelta(seconds=left)}' if left > 0 else 'overdue'})"
