"""Whole runs on a local consortium."""

import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from bgfl.cli.options import Approve, Assignments, Drop, dropped_columns, task_settings
from bgfl.cli.output import AsJson, say_json
from bgfl.protocol.errors import InputError, TaskFailedError

if TYPE_CHECKING:
    from bgfl.protocol.settings import TaskSettings
    from bgfl.testbed.run.running import Scenario

app = typer.Typer()

_MOST_NODES = 1000
Nodes = Annotated[int, Option(min=1, max=_MOST_NODES, metavar="N", help="Node processes.")]
Groups = Annotated[int | None, Option(metavar="N", help="Groups; by default one for every four nodes.")]
Rounds = Annotated[int | None, Option(metavar="N", help="Rounds; by default 30.")]
Seed = Annotated[int | None, Option(metavar="N", help="Fixes the split, the first weights and the attackers.")]
Partition = Annotated[str, Option(metavar="SCHEME", help="iid, classes:1-4, dirichlet:0.3 or by:COLUMN.")]
Attacks = Annotated[
    list[str] | None,
    Option(
        metavar="KIND:COUNT",
        help="noise, label-flip, sign-flip, scale, nan, absent, free-ride, copy, turncoat, inflate, low-score, "
        "high-score, false-score, false-readout, boast, rush, late-appeal or wrong-merge.",
    ),
]
Sites = Annotated[int, Option(min=1, max=32, metavar="N", help="IPFS daemons that the nodes are divided among.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to keep the model, the chain and the IPFS store.")]


@app.command()
def demo(
    nodes: Nodes = 9,
    groups: Groups = None,
    rounds: Rounds = None,
    partition: Partition = "iid",
    attack: Attacks = None,
    seed: Seed = None,
    assignments: Assignments = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Train on handwritten digits, with a real chain and IPFS."""
    _check_nodes(nodes, task_settings(None, {}, assignments))
    began = _begin()
    from bgfl.testbed.demo import SETTINGS, digits
    from bgfl.testbed.dividing import divide
    from bgfl.testbed.run.running import Scenario

    options = {"groups.count": min(3, nodes) if groups is None else groups, "stop.rounds": rounds, "seed": seed}
    division = divide(task_settings(SETTINGS, options, assignments), digits(), None, None, partition, nodes)
    _carry_out(Scenario(division, attack or (), began=began), out or "bgfl-demo", as_json)


@app.command()
def run(
    data: Annotated[Path, Option(metavar="FILE", help="A table, or an .npz with arrays x and y.")],
    task: Annotated[Path | None, Argument(metavar="[TASK.toml]", help="A task file, as `bgfl init` writes.")] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    drop: Drop = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="By default held out of --data; `sites` shares none.")
    ] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="By default held out of --data.")] = None,
    test_lives: Annotated[
        Path | None, Option(metavar="FILE", help="Each test unit's remaining life after its last row.")
    ] = None,
    nodes: Nodes = 8,
    groups: Groups = None,
    rounds: Rounds = None,
    partition: Partition = "iid",
    attack: Attacks = None,
    speed: Annotated[float | None, Option(min=1, metavar="ROWS", help="Train so many rows a second at most.")] = None,
    slow: Annotated[str | None, Option(metavar="COUNT:TIMES", help="Make some nodes slower.")] = None,
    bandwidth: Annotated[float | None, Option(min=0.001, metavar="MBIT", help="Of each node, in Mbit/s.")] = None,
    offline: Annotated[
        str | None, Option(metavar="SHARE[:SECONDS]", help="Each node is offline for this share of every 20 s.")
    ] = None,
    sites: Sites = 1,
    devices: Annotated[int | None, Option(min=1, metavar="N", help="Devices that hold each node's rows.")] = None,
    slow_devices: Annotated[float, Option(min=1, max=1000, metavar="X", help="Slow them X times.")] = 1,
    share_labels: Annotated[bool, Option("--share-labels", help="Let split=auto move their labels.")] = False,
    approve: Approve = None,
    baselines: Annotated[bool, Option("--baselines", help="Also train each site alone, and all rows pooled.")] = False,
    seed: Seed = None,
    assignments: Assignments = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Train on your own data, dealt out to a local consortium."""
    if test_lives and not test:
        raise InputError("--test-lives gives the lives of the units in --test, which is missing")
    options = {
        "data.target": target,
        "data.drop": dropped_columns(drop),
        "validation": validation and str(validation),
        "groups.count": groups,
        "stop.rounds": rounds,
        "seed": seed,
    }
    settings = task_settings(task, options if task else {"name": data.stem[:100] or None, **options}, assignments)
    _check_nodes(nodes, settings)
    began = _begin(*_further_imports(settings))
    from bgfl.data.sources import read_source, read_test
    from bgfl.protocol.settings import BY_SITES
    from bgfl.publisher.initial_model import model_code
    from bgfl.testbed.dividing import divide
    from bgfl.testbed.faults.conditions import Conditions
    from bgfl.testbed.run.devices import Fleet
    from bgfl.testbed.run.running import Scenario

    adjustments = [Conditions.parse(speed, slow, bandwidth, offline).adjustment(nodes, settings.seed)]
    code = model_code(settings.model)
    source = read_source(data, settings.data, code)
    validation_rows = (
        read_source(str(settings.validation), settings.data, code)
        if settings.validation not in (None, BY_SITES)
        else None
    )
    test_rows = read_test(test, settings.data, code, test_lives) if test else None
    division = divide(settings, source, validation_rows, test_rows, partition, nodes)
    fleet = Fleet(devices, slow_devices, share_labels)
    scenario = Scenario(division, attack or (), sites, adjustments, fleet=fleet, began=began, baselines=baselines)
    _carry_out(scenario, out or "bgfl-run", as_json)


def _check_nodes(nodes: int, settings: TaskSettings) -> None:
    if nodes < (least := settings.selection.min_nodes):
        raise InputError(
            f"the task needs {least} nodes or more; to run with {nodes}, --set selection.min_nodes={nodes}"
        )


def _further_imports(settings: TaskSettings) -> list[str]:
    from bgfl.data.code_bundle import read_code

    if settings.privacy.guarantee:
        return ["bgfl.learning.private"]
    names_optimizers = settings.model.file and b"optim" in read_code(Path(settings.model.file))
    return ["bgfl.testbed.preload_optimizers"] if names_optimizers else []


def _begin(*modules: str) -> float:
    """`modules` are imported once for all nodes, besides those that every task needs."""
    began = time.monotonic()
    from bgfl.testbed.forking import warm_up_as_twin

    warm_up_as_twin(*modules)
    return began


def _carry_out(scenario: Scenario, out: Path | str, as_json: bool) -> None:
    """`out` is a folder, or the stem of a new one's name."""
    from bgfl.audit.run_folder import new_folder
    from bgfl.cli.progress import LiveProgress
    from bgfl.cli.run_summary import show_summary
    from bgfl.testbed.run import running

    with LiveProgress() as progress:
        summary = running.run(scenario, out if isinstance(out, Path) else new_folder(out), progress)
    say_json(summary) if as_json else show_summary(summary)
    if summary.status != "finished":
        declined = Counter(summary.declined.values()).most_common()
        reasons = "".join(f"\n  {count} did not join, each because {reason}" for reason, count in declined)
        raise TaskFailedError(
            f"the task failed: {summary.reason}{reasons}\n  The nodes' logs are in {summary.folder}/logs"
        )
