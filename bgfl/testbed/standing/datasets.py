"""The data that a testbed's nodes hold, and the task file that goes with each dataset."""

import hashlib
import re
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path

from bgfl.data.sources import read_source
from bgfl.local.files import sync_folder, write_atomically
from bgfl.protocol.errors import InputError
from bgfl.protocol.settings import BY_SITES, TaskSettings
from bgfl.testbed import demo
from bgfl.testbed.dividing import Division, divide
from bgfl.testbed.standing.plan import StandingPlan

DEMO = demo.SETTINGS.dataset
_ORIGIN = ".origin"


def task_of(kit: Path, dataset: str) -> Path:
    return kit / "tasks" / dataset / "task.toml"


def held_by(site_folder: Path, node: str) -> dict[str, Path]:
    return {path.name.partition(".")[0]: path for path in (site_folder / node / "datasets").glob("[!.]*")}


def stock_site_with_demo(plan: StandingPlan, site: str, folder: Path) -> None:
    """The division is the same wherever it is made, so each part can take its own share."""
    if not all(DEMO in held_by(folder, node) for node in plan.nodes_at(site)):
        _write_shares(_demo(len(plan), plan.sites), plan, site, folder)


def stock_kit_with_demo(plan: StandingPlan, kit: Path) -> None:
    if not task_of(kit, DEMO).exists():
        _write_task(_demo(len(plan), plan.sites), kit)


def add_dataset(
    plan: StandingPlan, root: Path, kit: Path, data: Path, settings: TaskSettings, scheme: str
) -> Division | None:
    """Deals `data` out to every node. Returns None if just that has been done before."""
    name = settings.dataset
    if not re.fullmatch(r"\w[\w-]*", name) or name == DEMO:
        raise InputError(f"'{name}' cannot name a dataset; give another, of letters, digits and '-', with --dataset")
    from bgfl.publisher.initial_model import model_code

    code, task = model_code(settings.model), task_of(kit, name)
    source = read_source(data, settings.data, code)
    with data.open("rb") as file:
        origin = f"{hashlib.file_digest(file, 'sha256').hexdigest()} {scheme} {settings.model_dump_json()}".encode()
    if task.exists():
        if task.with_name(_ORIGIN).read_bytes() == origin:
            return None
        raise InputError(f"the nodes already hold another '{name}', which tasks may be using; name this with --dataset")
    if settings.validation == BY_SITES:
        raise InputError("start the testbed without validation=sites, and then `bgfl publish --validation sites`")
    validation = read_source(settings.validation, settings.data, code) if settings.validation else None
    division = divide(_in_groups(settings, plan.sites), source, validation, None, scheme, len(plan))
    for site in plan.site_names:
        _write_shares(division, plan, site, root / site)
    write_atomically(task.with_name(_ORIGIN), origin)
    _write_task(division, kit)
    return division


@cache
def _demo(nodes: int, sites: int) -> Division:
    return divide(demo.SETTINGS.changed({"groups.count": sites}), demo.digits(), None, None, "iid", nodes)


def _in_groups(settings: TaskSettings, sites: int) -> TaskSettings:
    return settings.changed({"groups.count": settings.groups.count or sites})


def _write_shares(division: Division, plan: StandingPlan, site: str, folder: Path) -> None:
    for node, index in plan.nodes_at(site).items():
        (folder / node).mkdir(mode=0o700, parents=True, exist_ok=True)
        _write_whole(division.shares[index].write, folder / node / "datasets" / division.settings.dataset)


def _write_task(division: Division, kit: Path) -> None:
    """The task file comes last: that it exists says that the dataset is complete."""
    from bgfl.publisher.initial_model import plan_blueprint
    from bgfl.publisher.task_file import task_file

    path, blueprint = task_of(kit, division.settings.dataset), plan_blueprint(division.settings, division.validation)
    _write_whole(division.test.write, path.with_name("test"))
    validation = _write_whole(division.validation.write, path.with_name("validation"))
    settings = division.settings.changed({"validation": str(validation)})
    write_atomically(path, task_file(settings, blueprint, division.notes, path.parent).encode())


def _write_whole(write: Callable[[Path], Path], stem: Path) -> Path:
    """A kill leaves no half-written file under a name that a node would read."""
    drafts = stem.parent / ".drafts"
    drafts.mkdir(parents=True, exist_ok=True)
    draft = write(drafts / stem.name)
    sync_folder(draft)
    path = draft.replace(stem.with_name(draft.name))
    shutil.rmtree(drafts)
    return path
