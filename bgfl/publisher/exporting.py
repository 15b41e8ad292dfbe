"""Fetching a task's model by the CID on chain, and saving it with its history."""

from collections.abc import Mapping
from pathlib import Path

from bgfl.chain.state import Task, Version
from bgfl.ipfs.store import TaskStore
from bgfl.learning.export import Contributor, Provenance, export_model
from bgfl.protocol.errors import InputError, TaskFailedError
from bgfl.protocol.merging import ONE
from bgfl.protocol.messages import Scope


def chosen_version(task: Task, number: int | None = None) -> Version:
    """By default the one with the best validation score."""
    if number is not None and not 0 <= number < len(task.versions):
        raise InputError(f"task {task.number} has no version {number}; its last is {task.head.number}")
    if number is not None:
        return task.versions[number]
    if task.best is None:
        raise TaskFailedError(f"task {task.number} has no model{f': {task.reason}' if task.is_over else ' yet'}")
    return task.best


def export_version(
    task: Task, scope: Scope, store: TaskStore, version: Version, folder: Path, test: Mapping[str, float] | None = None
) -> None:
    specification, score = store.specification, task.score_of(version)
    provenance = Provenance(
        task=task.number,
        name=task.label.name,
        version=version.number,
        cid=version.model.cid,
        digest=version.model.digest,
        transaction=version.transaction,
        chain_id=scope.chain,
        contract=scope.contract,
        validation={} if score is None else {task.label.metric: score},
        test=dict(test or {}),
        contributors=tuple(
            Contributor(address=seat.account, rows=seat.rows, credit=seat.credit / ONE) for seat in task.seats.values()
        ),
    )
    weights = store.model(*version.model)
    export_model(folder, specification.blueprint, weights, store.frozen(), provenance, specification.code_bytes)
