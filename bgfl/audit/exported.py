"""Whether a model's folder holds what the chain and IPFS say that it should."""

import json
from pathlib import Path

import numpy as np

from bgfl.chain.state import Task
from bgfl.ipfs.store import TaskStore
from bgfl.learning.export import DESCRIPTION, PREPROCESSING, WEIGHTS, Exported
from bgfl.learning.interface import describe
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.messages import Scope


def check_export(folder: Path, model: Exported, task: Task, scope: Scope, store: TaskStore) -> None:
    said, specification = model.provenance, store.specification
    if (said.chain_id, said.contract, said.task) != (scope.chain, scope.contract, scope.task):
        raise ProtocolError(f"{DESCRIPTION} is of another task")
    version = task.versions[said.version] if 0 <= said.version <= task.head.number else None
    if version is None or (said.cid, said.digest, said.transaction) != (*version.model, version.transaction):
        raise ProtocolError(f"{DESCRIPTION} names a version {said.version} that the chain does not have")
    if said.validation not in ({}, {task.label.metric: task.score_of(version)}):
        raise ProtocolError(f"{DESCRIPTION} gives another validation score than the chain")
    if said.aggregation and (said.aggregation, said.screened) != (task.aggregation, specification.settings.screens):
        raise ProtocolError(f"{DESCRIPTION} is wrong about whether updates were masked or screened")
    tensors = store.model(*version.model) | store.frozen()
    if tensors.keys() != model.tensors.keys() or not all(np.array_equal(tensors[n], model.tensors[n]) for n in tensors):
        raise ProtocolError(f"{WEIGHTS} does not hold the weights of version {version.number}")
    due = specification.blueprint
    if task.format == 1:  # its exports did not name the rounds
        due = due.model_copy(update={"rounds": model.blueprint.rounds})
    if (model.blueprint, model.code) != (due, specification.code_bytes):
        raise ProtocolError(f"{DESCRIPTION} has other classes, columns, settings or code than the task")
    try:
        stored = json.loads((folder / PREPROCESSING).read_bytes())
    except OSError, ValueError:
        stored = None
    if not _agree(stored, json.loads(json.dumps(describe(specification.data_schema)))):
        raise ProtocolError(f"{PREPROCESSING} has other classes or columns than the task")


def _agree(stored: object, due: object) -> bool:
    """An earlier release may have described less, or more."""
    if isinstance(stored, dict) and isinstance(due, dict):
        return all(_agree(stored[name], due[name]) for name in stored.keys() & due.keys())
    if isinstance(stored, list) and isinstance(due, list):
        return len(stored) == len(due) and all(map(_agree, stored, due, strict=True))
    return stored == due
