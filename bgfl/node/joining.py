"""Whether a node can take part in a task, and what it says of itself."""

import statistics
import time
from collections.abc import Iterable, Sized
from functools import cache
from pathlib import Path

import numpy as np

from bgfl.chain.client import Chain
from bgfl.chain.state import Task
from bgfl.data.cells import name_key
from bgfl.data.packages import MissingPackageError, check_packages
from bgfl.data.rows import Rows
from bgfl.data.site_rows import HoldOut, UnfitError, read_site_rows
from bgfl.node.site import Dataset, Site
from bgfl.protocol.errors import BgflError, InputError
from bgfl.protocol.grouping import Claim
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.masking.terms import CONSENT
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.task import Specification, UnknownRuleError
from bgfl.protocol.trust import UnapprovedCodeError

_INT32 = 2**31 - 1


class CannotJoinError(BgflError):
    """The message goes on chain, so it never quotes the site's data; `detail` goes only to the node's own log."""

    def __init__(self, reason: str, detail: object = "") -> None:
        super().__init__(reason)
        self.detail = str(detail)


class NeedsApprovalError(CannotJoinError):
    """`invited` are the accounts that the task would seat."""

    def __init__(self, reason: str, invited: Iterable[str]) -> None:
        super().__init__(reason)
        self.invited = frozenset(invited)


def offered_dataset(site: Site, name: str, publisher: str) -> Dataset:
    dataset = site.datasets.get(name)
    if dataset is None:
        raise CannotJoinError(f"it has no dataset named '{name}'")
    if not dataset.allows(publisher):
        raise CannotJoinError("its operator has not opened the dataset to this publisher")
    return dataset


def own_file(dataset: Dataset) -> Path:
    """For statistics and scores."""
    if dataset.path is None:
        raise CannotJoinError("its rows lie on devices, so it gives no statistics or scores")
    return dataset.path


def hold_out_for(chain: Chain, task: Task, dataset: Dataset) -> HoldOut:
    secret = chain.identity.sign("held out", task.label.dataset.encode())  # never sent
    return HoldOut(int(secret[:16], 16), dataset.min_rows, is_private=task.label.privacy is not None)


def check_columns(dataset: Dataset, data: DataSettings, inputs: Iterable[str] = ()) -> None:
    """Renaming the columns would get round the list."""
    named = filter(None, (*data.all_targets, data.unit, data.time, *inputs))
    offered = dataset.offered_columns
    if offered is not None and (data.columns or not set(map(name_key, named)) <= offered):
        raise CannotJoinError("its operator does not offer every column that the task names")


def check_can_follow(site: Site, task: Task, specification: Specification) -> None:
    try:
        specification.check_rule(task.label)
        site.trust.check(specification, task.publisher)
        check_packages(specification.settings.model.packages, specification.code_bytes)
    except UnapprovedCodeError as error:
        raise NeedsApprovalError(str(error), specification.settings.selection.participants) from None
    except (UnknownRuleError, MissingPackageError) as error:
        raise CannotJoinError(str(error), error.__cause__ or "") from None
    except InputError as error:
        raise CannotJoinError("it cannot load the task's code; its log says why", error) from None


def asks_for_masks(dataset: Dataset, task: Task, settings: TaskSettings) -> bool:
    """Refuses a task that would have this dataset's updates in the open against its operator's will."""
    if dataset.open_updates:
        return settings.aggregation == "masked"
    if needs := settings.needing_open_updates:
        raise CannotJoinError(
            f"it gives only masked updates. The publisher can drop {needs[0]}, or the site can {CONSENT}"
        )
    if task.started and not task.is_masked:
        raise CannotJoinError(f"it gives only masked updates, and the task began without. The site can {CONSENT}")
    return True


def load_rows(path: Path, specification: Specification, secret: str | None = None, hold: HoldOut | None = None) -> Rows:
    try:
        return read_site_rows(path, specification.data_schema, specification.code_bytes, secret, hold)
    except UnfitError as error:
        reason = "its dataset lacks a column, or its classes or values do not fit the task; its log says which"
        raise CannotJoinError(reason, error) from None
    except InputError as error:
        raise CannotJoinError("it cannot read its dataset; its log says why", error) from None


def claimed_rows(rows: Sized) -> int:
    """What others are told, and what privacy is accounted by."""
    return rows.claimed if isinstance(rows, Rows) else len(rows)


def make_claim(site: Site, chain: Chain, rows: Sized, *, masks: bool) -> Claim:
    x, y = (max(-_INT32, min(_INT32, round(1000 * kilometres))) for kilometres in site.position)
    compute = round(1000 * (site.compute or _measured_gflops()))
    return Claim(rows=claimed_rows(rows), compute=compute, latency=round(1000 * _latency(chain)), x=x, y=y, masks=masks)


def _latency(chain: Chain) -> float:
    def round_trip() -> float:
        began = time.perf_counter()
        chain.rpc.call("eth_blockNumber")
        return time.perf_counter() - began

    return statistics.median(round_trip() for _ in range(3))


@cache
def _measured_gflops(size: int = 384) -> float:
    matrix, best = np.ones((size, size), np.float32), float("inf")
    for _ in range(5):
        began = time.perf_counter()
        np.matmul(matrix, matrix)
        best = min(best, time.perf_counter() - began)
    return 2 * size**3 / best / 1e9
