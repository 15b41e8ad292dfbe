"""Fetching a task's model by the CID on chain, and saving it with its history."""

from collections.abc import Mapping
from pathlib import Path

from bgfl.chain import attested
from bgfl.chain.client import Chain
from bgfl.chain.state import Task, Version
from bgfl.chain.vetting import vetting_of
from bgfl.ipfs.store import TaskStore
from bgfl.learning.export import DESCRIPTION, WEIGHTS, Contributor, Provenance, export_model, load_export
from bgfl.learning.findings import Confusion
from bgfl.protocol.errors import InputError
from bgfl.protocol.merging import ONE
from bgfl.protocol.messages import Scope


def check_free(folder: Path, scope: Scope) -> None:
    """Another version of the same task can be exported again; any other model may be the only copy."""
    if (folder / DESCRIPTION).exists() or (folder / WEIGHTS).exists():
        held = load_export(folder).provenance
        if (held.chain_id, held.contract, held.task) != (scope.chain, scope.contract, scope.task):
            raise InputError(f"{folder} already holds another task's model; choose another folder, or move it away")


def export_version(
    chain: Chain,
    task: Task,
    store: TaskStore,
    version: Version,
    folder: Path,
    verified: str | None,
    test: Mapping[str, float] | None = None,
    confusion: Confusion | None = None,
) -> None:
    """`verified` says how the version was checked."""
    specification, score, scope = store.specification, task.score_of(version), chain.connection.scope(task.number)
    if task.label.scored_by == "sites" and not task.is_over:
        score = None  # more reports may come
    with chain.reader.changed:
        block, consortium, best = chain.reader.block, chain.reader.state, task.best
        vetting, reports = vetting_of(consortium, task, version), attested.reports_on(task, version)
        contributors = [
            Contributor(
                address=seat.account,
                rows=seat.rows,
                credit=seat.credit / ONE,
                name=consortium.name_of(seat.account),
                organisation=consortium.organisation_of(seat.account),
                scores=reports.get(seat.number, {}),
            )
            for seat in task.seats.values()
        ]
    provenance = Provenance(
        task=task.number,
        name=task.label.name,
        version=version.number,
        cid=version.model.cid,
        digest=version.model.digest,
        transaction=version.transaction,
        block=block,
        block_hash=chain.rpc.block(block)["hash"],
        verified=verified,
        best_version=best and best.number,
        vetting=vetting,
        aggregation=task.aggregation,
        screened=specification.settings.screens,
        scored_by=task.label.scored_by,
        chain_id=scope.chain,
        contract=scope.contract,
        validation={} if score is None else {task.label.metric: score},
        test=dict(test or {}),
        confusion=confusion,
        privacy=specification.settings.privacy.guarantee,
        contributors=contributors,
    )
    weights = store.model(*version.model)
    export_model(folder, specification.blueprint, weights, store.frozen(), provenance, specification.code_bytes)
