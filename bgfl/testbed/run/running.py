"""One task from start to end, on a local consortium that is made for it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from bgfl.api.report import Report, write_report
from bgfl.api.run_facts import Confusion, Residuals, RunFacts, tally_errors
from bgfl.audit.run_folder import REPORT, RunFolder
from bgfl.chain import attested
from bgfl.chain.state import Outcome, State, Task
from bgfl.client.client import Client
from bgfl.data.preprocessing import encode
from bgfl.data.rows import Rows
from bgfl.keys.identity import Identity
from bgfl.learning.export import add_baselines
from bgfl.node.parts import NodeParts
from bgfl.node.site import Dataset
from bgfl.protocol.errors import InputError
from bgfl.protocol.grouping import group_count
from bgfl.protocol.masking.pads import LEAST_ORGANISATIONS
from bgfl.protocol.schema import Schema
from bgfl.protocol.task import code_digest
from bgfl.publisher.drafting import Draft, draft_task
from bgfl.publisher.exporting import export_version
from bgfl.publisher.initial_model import model_code, plan_blueprint
from bgfl.publisher.planning import check_suits_sites
from bgfl.publisher.seating import is_ready_to_group
from bgfl.services.network import LocalNetwork
from bgfl.testbed.dividing import Division
from bgfl.testbed.faults.attacks import ATTACKS, pick_attackers
from bgfl.testbed.layout import lay_out
from bgfl.testbed.nodes import NodePlan
from bgfl.testbed.run.baselines import measure_baselines
from bgfl.testbed.run.consortium import Members, node_name
from bgfl.testbed.run.devices import Devices, Fleet
from bgfl.testbed.run.summary import Bytes, Gas, Point, RunSummary, Seconds, node_results, updates_judged
from bgfl.testbed.traffic import total_traffic

Adjustment = Callable[[int, NodePlan], NodePlan]


class Observer(Protocol):
    """Told how a run is going."""

    def note(self, text: str) -> None:
        """Something that was chosen or done."""

    def progress(self, task: Task) -> None:
        """Called several times a second while the task runs."""


@dataclass(frozen=True)
class Scenario:
    """`adjustments` change each node's plan, given its index. `began` is on the monotonic clock."""

    division: Division
    attacks: Sequence[str] = ()
    sites: int = 1
    adjustments: Sequence[Adjustment] = ()
    fleet: Fleet = field(default_factory=Fleet)
    began: float = field(default_factory=time.monotonic)
    baselines: bool = False


def run(scenario: Scenario, out: Path, observer: Observer | None = None) -> RunSummary:
    """A task that fails is reported in the summary, not raised."""
    folder = RunFolder(out.absolute())
    with folder.claimed():
        current = _Run(scenario, folder, observer)
        network = LocalNetwork(folder.path, Identity(), scenario.sites)
        with network, Members(network, folder.nodes, folder.logs) as members, current.devices:
            summary = current.carry_out(members)
    return current.with_baselines(summary) if scenario.baselines and summary.model_cid else summary


class _Run:
    """Making one finds what is wrong before any process is started, as far as that needs no word from the sites."""

    def __init__(self, scenario: Scenario, folder: RunFolder, observer: Observer | None) -> None:
        division = scenario.division
        self._scenario, self._folder, self._observer = scenario, folder, observer
        self._attacks = pick_attackers(scenario.attacks, len(division.shares), division.settings.seed)
        if division.by_sites:
            check_suits_sites(division.settings)
        self._draft: Draft
        if division.needs_survey:
            schema = plan_blueprint(division.settings, division.validation).data_schema
        else:
            self._draft = draft_task(division.settings, division.validation)
            schema = self._draft.schema
        if scenario.baselines and schema.own.as_given:
            raise InputError("--baselines cannot pool rows that only the model file's own code reads")
        self._test: Rows = encode(division.test, schema)
        self.devices = Devices(scenario.fleet, division.settings, folder.nodes, folder.logs)
        self._plans = self._plan_nodes(schema)
        self._history: list[tuple[float, int]] = []
        """The seconds and the uplink bytes at each version from 1."""
        self._errors: Confusion | Residuals | None = None
        self._disputes_seen = 0
        self._training_began = self._training_ended = 0.0
        for note in (*division.notes, *(() if division.needs_survey else self._draft.start.notes)):
            self._note(note)

    def carry_out(self, members: Members) -> RunSummary:
        client = members.client
        members.add_nodes(self._plans)
        if (division := self._scenario.division).needs_survey:
            shared = None if division.by_sites else division.validation
            self._draft = client.draft(division.settings, shared, self._note)
            self._test = encode(division.test, self._draft.schema)
        first_block = client.reader.head() + 1
        number = client.open(self._draft)
        task = client.reader.refresh().task(number)
        self._folder.save_keys(client.store(task).keys)
        self._note(f"Published task {number} to {len(members.nodes)} nodes.")
        members.wait_until(lambda: is_ready_to_group(client.reader.state, task))
        client.group(number)
        self._training_began = time.monotonic()
        members.wait_until(lambda: self._follow(task, members))
        self._training_ended = time.monotonic()
        members.wait_until(lambda: task.is_settled(time.time()))
        members.stop()
        if task.state != State.FINISHED and not task.head.number:
            self._folder.mark_fruitless()
        test = self._save_model(task, client) if task.state == State.FINISHED else {}
        gas = client.signer.gas_used(first_block, client.reader.block)
        self._report = self._write_report(task, members, test, gas)
        return self._summary(task, members, test, gas)

    def with_baselines(self, summary: RunSummary) -> RunSummary:
        shares = self._scenario.division.shares
        rows = {node_name(at, len(shares)): encode(share, self._draft.schema) for at, share in enumerate(shares, 1)}
        baselines = measure_baselines(self._draft, rows, self._test, summary.test, self._note)
        self._report.add_baselines(baselines)
        add_baselines(self._folder.path, baselines)
        return summary.model_copy(update={"baselines": baselines})

    def _note(self, text: str) -> None:
        if self._observer:
            self._observer.note(text)

    def _plan_nodes(self, schema: Schema) -> list[NodePlan]:
        shares, settings = self._scenario.division.shares, self._scenario.division.settings
        is_masked = settings.aggregation == "masked"
        if is_masked and len(shares) < LEAST_ORGANISATIONS:
            raise InputError(
                f"masked updates take {LEAST_ORGANISATIONS} nodes or more, since each of two could work out the "
                "other's. Add nodes, or set aggregation=open"
            )
        if not is_masked and "false-readout" in self._attacks.values():
            raise InputError("--attack false-readout needs --set aggregation=masked")
        towns = group_count(settings.groups, len(shares), is_masked=is_masked)
        if towns > len(shares):
            raise InputError(f"{len(shares)} nodes cannot form {towns} groups")
        plans = []
        for index, spot in enumerate(lay_out(len(shares), towns, settings.seed)):
            encode(shares[index], schema)  # here a fault can be shown in full, with its line
            path = shares[index].write(self._folder.nodes / f"data-{index + 1}")
            dataset = Dataset(path=path, publishers=("*",), open_updates=True)
            site = {"datasets": {settings.dataset: dataset}, "trust": {"code": self._code_digests()}, **spot._asdict()}
            plan = NodePlan(site, ATTACKS[self._attacks[index]] if index in self._attacks else NodeParts())
            if self.devices.count and index not in self._attacks:  # an attacker trains as it pleases
                plan = self.devices.equip(node_name(index + 1, len(shares)), plan, shares[index])
            for adjust in self._scenario.adjustments:
                plan = adjust(index, plan)
            plans.append(plan)
        return plans

    def _code_digests(self) -> tuple[str, ...]:
        """Whoever starts a run operates all of its nodes, and named the model's file."""
        code = model_code(self._scenario.division.settings.model)
        return () if code is None else (code_digest(code),)

    def _follow(self, task: Task, members: Members) -> bool:
        for plan in self.devices.news():
            self._note(plan)
        for dispute in (each for each in task.disputes[self._disputes_seen :] if each.outcome is not None):
            self._disputes_seen += 1
            if dispute.submission.is_moot:
                self._note(f"A dispute has undone submission {dispute.submission.number}, and all that followed it.")
                del self._history[dispute.submission.head :]
        if (fresh := task.head.number - len(self._history)) > 0:
            uplink = Bytes.of(total_traffic(node.traffic for node in members.nodes)).uplink
            seconds = time.monotonic() - self._training_began
            self._history += [(seconds, uplink)] * fresh
        if task.started and self._observer:
            self._observer.progress(task)
        return task.is_over

    def _save_model(self, task: Task, client: Client) -> dict[str, float]:
        assert task.best is not None
        store = client.store(task)
        learner, weights = self._draft.start.learner, store.model(*task.best.model)
        test = learner.report(weights, self._test)
        if not self._draft.schema.own.evaluates:
            self._errors = tally_errors(self._draft.schema, learner.outputs(weights, self._test.x), self._test.y)
        confusion = self._errors if isinstance(self._errors, Confusion) else None
        # With no attacker, every voter was this command's own process.
        verified = client.verify(task.number) if self._attacks else None
        export_version(client.chain, task, store, task.best, self._folder.path, verified, test, confusion)
        self._folder.mark_finished()
        return test

    def _attackers(self, members: Members) -> dict[str, str]:
        return {members.nodes[index].address: kind for index, kind in sorted(self._attacks.items())}

    def _write_report(self, task: Task, members: Members, test: dict[str, float], gas: int) -> Report:
        # A client of its own, since the report has to see every event from the first.
        client = Client(members.client.connection, key=members.client.identity, ipfs=members.kubo.url)
        sent = Bytes.of(total_traffic(node.traffic for node in members.nodes)).model_dump(exclude={"channels"})
        facts = RunFacts(
            task=task.number,
            gas=gas,
            wire_bytes=sent,
            test=test,
            attackers=self._attackers(members),
            errors=self._errors,
        )
        return write_report(self._folder.path / REPORT, client, facts)

    def _summary(self, task: Task, members: Members, test: dict[str, float], gas: int) -> RunSummary:
        consortium, best = members.client.reader.state, task.best if task.state == State.FINISHED else None
        attacks = self._attackers(members)
        nodes, updates = node_results(consortium, task, attacks), updates_judged(task, self._draft.settings.step.count)
        rounds = task.progress
        score, reports = (task.score_of(best), attested.reports_on(task, best)) if best else (None, {})
        return RunSummary(
            status=task.state.name.lower(),
            reason=task.reason,
            folder=str(self._folder.path),
            metric=task.label.metric,
            model_cid=best and best.model.cid,
            best_version=best and best.number,
            versions=task.head.number,
            refused=sum(submission.outcome == Outcome.REFUSED for submission in task.submissions),
            validation={} if score is None else {task.label.metric: score},
            aggregation=task.aggregation,
            screened=task.label.screened,
            scored_by=task.label.scored_by,
            site_scores={task.seats[seat].account: scores for seat, scores in reports.items() if scores},
            test=test,
            credits={node.address: node.credit for node in nodes},
            attackers=tuple(attacks),
            seconds=Seconds(
                total=time.monotonic() - self._scenario.began,
                per_round=(self._training_ended - self._training_began) / rounds if rounds else None,
            ),
            gas=Gas(total=gas, per_update=gas // updates if updates else None),
            bytes=Bytes.of(total_traffic(node.traffic for node in members.nodes)),
            nodes=nodes,
            declined={consortium.name_of(address): reason for address, reason in task.declined.items()},
            history=tuple(
                Point(version=version.number, round=version.round, score=value, seconds=seconds, uplink=uplink)
                for version, (seconds, uplink) in zip(task.versions[1:], self._history, strict=False)
                if (value := task.score_of(version)) is not None
            ),
            privacy=task.label.privacy,
        )
