"""A standing testbed: `up` and `down`, and the commands that its containers run."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from bgfl.cli.daemons import until_stopped
from bgfl.cli.options import Assignments, Drop, dropped_columns, task_settings
from bgfl.cli.output import note, say, say_table
from bgfl.protocol.errors import InputError

if TYPE_CHECKING:
    from bgfl.protocol.settings import TaskSettings
    from bgfl.testbed.standing.home import Home
    from bgfl.testbed.standing.plan import StandingPlan

app = typer.Typer()
testbed = typer.Typer(name="testbed", hidden=True, help="What the testbed's containers run.", no_args_is_help=True)
app.add_typer(testbed)

Sites = Annotated[int | None, Option(metavar="N", help="Sites, each with a Kubo; 3 by default.")]
NodesPerSite = Annotated[int | None, Option(metavar="N", help="Nodes at each; 3 by default.")]
Data = Annotated[Path | None, Option(metavar="FILE", help="Your own data, to deal out to the nodes.")]
Target = Annotated[str | None, Option(metavar="COLUMN", help="Its column to predict.")]
Dataset = Annotated[str | None, Option(metavar="NAME", help="Its name in tasks; by default the file's.")]
Partition = Annotated[str, Option(metavar="SCHEME", help="iid, classes:1-4, dirichlet:0.3 or by:COLUMN.")]


@app.command()
def up(
    data: Data = None,
    target: Target = None,
    drop: Drop = None,
    dataset: Dataset = None,
    partition: Partition = "iid",
    assignments: Assignments = None,
    sites: Sites = None,
    nodes_per_site: NodesPerSite = None,
    port: Annotated[int | None, Option(min=0, max=65_535, metavar="N", help="The API's; 8000 at first.")] = None,
) -> None:
    """Start a local consortium in the background, or resume it. BGFL_HOME says where it is kept."""
    from bgfl.local import places
    from bgfl.testbed.standing.home import Home
    from bgfl.testbed.standing.plan import PUBLISHER

    home, settings = Home(places.home()), _settings(data, target, drop, dataset, assignments)
    with home.claimed():
        home.check_chain()
        kept = home.plan
        plan = _plan(sites, nodes_per_site, **kept.model_dump() if kept else {})
        if kept and plan != kept:
            raise InputError(
                f"the testbed in {home.path} has {kept.sites} sites of {kept.nodes_per_site} nodes; "
                "for another size, point BGFL_HOME at a new folder"
            )
        is_new_data = bool(data and settings and _add(plan, home.root, home.path, data, settings, partition))
        home.keep(plan)
        if home.is_running and (is_new_data or port not in (None, 0, plan.port(PUBLISHER, "api"))):
            home.stop()
        if not home.is_running:
            home.keep(plan := plan.on_free_ports(port))
            note(f"Starting the chain, IPFS, {len(plan)} nodes and the API.")
            home.start()
    while not home.becomes_ready(60):
        note(f"Still starting. The logs in {home.logs} say why; `bgfl down` stops it.")
    _say_what_next(home, plan, settings.dataset if settings else "digits")


@app.command()
def down() -> None:
    """Stop the local consortium. Its tasks, credits and models are kept for the next `bgfl up`."""
    from bgfl.local import places
    from bgfl.testbed.standing.home import Home

    home = Home(places.home())
    if not home.is_running:
        say(f"No testbed is running in {home.path}.")
        return
    with home.claimed():
        if home.is_running:
            home.stop()
    say(f"Stopped. `bgfl up` resumes it; removing {home.path} erases it.")


@testbed.command()
def whole(home: Path) -> None:
    """Run every part. `bgfl up` starts this."""
    from bgfl.testbed.standing.home import Home

    with until_stopped():
        Home(home).run()


@testbed.command()
def prepare(
    root: Annotated[Path, Argument(help="Holds each part's folder.")],
    data: Data = None,
    target: Target = None,
    drop: Drop = None,
    dataset: Dataset = None,
    partition: Partition = "iid",
    assignments: Assignments = None,
    sites: Sites = None,
    nodes_per_site: NodesPerSite = None,
) -> None:
    """Give each part its secret, if it has none, and its share of your data."""
    from bgfl.testbed.standing.containers import KIT
    from bgfl.testbed.standing.keys import hand_out_secrets
    from bgfl.testbed.standing.plan import PUBLISHER

    plan, settings = _plan(sites, nodes_per_site), _settings(data, target, drop, dataset, assignments)
    hand_out_secrets(plan, root)
    if data and settings and _add(plan, root, root / PUBLISHER / KIT, data, settings, partition):
        say(f"The nodes offer '{settings.dataset}' once their sites have been restarted.")


@testbed.command()
def part(
    name: Annotated[str, Argument(metavar="PART", help="chain, publisher, or site-N.")],
    sites: Sites = None,
    nodes_per_site: NodesPerSite = None,
    hosts: Annotated[str, Option(help="The parts' host names, with {} for a part's name.")] = "{}",
    folder: Annotated[Path, Option(help="Where this part keeps everything.")] = Path(),
    secrets: Annotated[Path | None, Option(help="The folder of secrets, if not within that.")] = None,
    ipfs_host: Annotated[str, Option(help="Where the publisher's Kubo takes commands.")] = "127.0.0.1",
    user_chain_port: Annotated[int, Option(help="The chain's port on the user's machine.")] = 8545,
    user_ipfs_port: Annotated[int, Option(help="That Kubo's port on the user's machine.")] = 5001,
) -> None:
    """Run one part, on a private network: the chain has no TLS here."""
    from bgfl.testbed.forking import warm_up_as_twin
    from bgfl.testbed.standing.containers import run_part
    from bgfl.testbed.standing.keys import Secrets
    from bgfl.testbed.standing.plan import CHAIN, PUBLISHER

    if name not in (CHAIN, PUBLISHER):
        warm_up_as_twin()
    held, plan = Secrets(secrets) if secrets else Secrets.of(folder), _plan(sites, nodes_per_site, hosts=hosts)
    with until_stopped():
        run_part(name, plan, folder.absolute(), held, (user_chain_port, user_ipfs_port), ipfs_host)


def _plan(sites: int | None, nodes_per_site: int | None, /, **rest: object) -> StandingPlan:
    from bgfl.testbed.standing.plan import StandingPlan

    given = {"sites": sites, "nodes_per_site": nodes_per_site}
    return StandingPlan.from_user(
        rest | {name: value for name, value in given.items() if value is not None}, "the testbed"
    )


def _settings(
    data: Path | None, target: str | None, drop: list[str] | None, dataset: str | None, assignments: list[str] | None
) -> TaskSettings | None:
    if data is None:
        if target or drop or dataset or assignments:
            raise InputError("--target, --drop, --dataset and --set describe a file, which --data must name")
        return None
    name = dataset or re.sub(r"\W+", "-", data.stem).strip("-")[:100] or "data"
    dropped = dropped_columns(drop)
    return task_settings(
        None, {"name": name, "dataset": name, "data.target": target, "data.drop": dropped}, assignments
    )


def _add(plan: StandingPlan, root: Path, kit: Path, data: Path, settings: TaskSettings, partition: str) -> bool:
    from bgfl.testbed.standing.datasets import add_dataset

    division = add_dataset(plan, root, kit, data, settings, partition)
    if division:
        rows = sum(map(len, division.shares))
        note("\n".join([*division.notes, f"Dealt {rows:,} rows out to {len(plan)} nodes as '{settings.dataset}'."]))
    return division is not None


def _say_what_next(home: Home, plan: StandingPlan, dataset: str) -> None:
    from bgfl.local.places import CONNECTION
    from bgfl.testbed.standing.plan import PUBLISHER

    api, task = plan.url(PUBLISHER, "api"), home.path / "tasks" / dataset / "task.toml"
    say(f"A consortium of {len(plan)} nodes at {plan.sites} site{'s' * (plan.sites > 1)} is up. Task 1 is a demo.\n")
    say_table(
        ("Watch it", "bgfl status 1"),
        [
            ("Publish a task", f"bgfl publish {shlex.quote(str(task))} --wait"),
            ("Bring your data", "bgfl up --data FILE --target COLUMN"),
            ("Dashboard", f"{api}/"),
            ("REST API", f"{api}/v1/tasks (its token is in {home.path / 'token'})"),
            ("Logs", str(home.logs)),
            ("Stop", "bgfl down"),
        ],
    )
    other = Path(os.environ.get("BGFL_CONSORTIUM") or CONNECTION)
    if other.exists() and not other.samefile(home.path / CONNECTION):
        note(f"\nHere, commands use {other} instead; add --consortium {shlex.quote(str(home.path / CONNECTION))}")
