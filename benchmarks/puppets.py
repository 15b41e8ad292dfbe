"""A task on a real chain whose nodes train nothing: this process sends their submissions and votes."""

import hashlib
import random
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bgfl import Client
from bgfl.chain import attested
from bgfl.chain.client import Admission, Chain
from bgfl.chain.state import Ballot, Model, Outcome, Role, Vote
from bgfl.data.sources import choose_data_settings, source_from_arrays
from bgfl.keys.identity import Identity
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.errors import BgflError
from bgfl.protocol.grouping import Claim
from bgfl.protocol.ledger import Judgement, LedgerRecord
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.site_scores import ScoreReport
from bgfl.protocol.verdicts import Verdict
from bgfl.publisher.drafting import Draft, draft_task
from bgfl.services.network import LocalNetwork
from bgfl.testbed.layout import lay_out


class Puppets:
    """The models and scores are made up, and every submission names the same empty record.

    A name such as `ward@hospital` also gives the node's organisation.
    """

    def __init__(self, folder: Path, names: list[str]) -> None:
        admin, self.publisher = Identity(), Identity()
        self.network = LocalNetwork(folder, admin)
        self.network.start()
        self.connection = self.network.connection.model_copy(update={"ipfs": self.network.kubos[0].url})
        self.client = Client(self.connection, key=self.publisher)
        self._nodes = {chain.identity.address: chain for chain in (Chain(self.connection, Identity()) for _ in names)}
        self._random = random.Random(0)
        members = [Admission.of(self.publisher, Role.PUBLISHER, "publisher")]
        for chain, (name, _, organisation) in zip(self._nodes.values(), (n.partition("@") for n in names), strict=True):
            members.append(Admission.of(chain.identity, Role.NODE, name)._replace(organisation=organisation))
        self.admin = Chain(self.connection, admin)
        self.admin.admit(members)
        for chain in self._nodes.values():
            chain.announce("http://127.0.0.1:0")

    def draft(self, groups: int = 1, scored_by: str = "shared", **changes: object) -> Draft:
        rows = source_from_arrays(np.arange(80.0).reshape(40, 2), np.arange(40) % 2)
        settings = TaskSettings().changed({"groups.count": groups, "stop.rounds": 100_000, **changes})
        settings = settings.model_copy(update={"data": choose_data_settings(rows, settings.data)[0]})
        draft = draft_task(settings, rows)
        return replace(draft, label=draft.label.model_copy(update={"scored_by": scored_by}))

    def open_task(self, groups: int, **changes: object) -> int:
        return self.client.open(self.draft(groups, **changes))

    def decline(self, number: int, reason: str) -> None:
        """Every node does, and so the task fails."""
        for chain in self._nodes.values():
            chain.decline(number, reason)
        with suppress(BgflError):
            self.client.group(number)

    def start_task(self, groups: int, **changes: object) -> int:
        number = self.open_task(groups, **changes)
        for chain, spot in zip(self._nodes.values(), lay_out(len(self._nodes), groups, 0), strict=True):
            x, y = (round(1000 * kilometres) for kilometres in spot.position)
            chain.join(number, Claim(500, 10_000, 1, x, y, masks=changes.get("aggregation") == "masked"))
        self.client.group(number)
        self.task = self.client.reader.refresh().task(number)
        record = LedgerRecord(scope=self.connection.scope(number), group=0, turn=0, previous=None, steps=())
        self._record = self.client.store(self.task).put_record(record)
        return number

    def submit(
        self, choice: Outcome = Outcome.ACCEPTED, reason: str = "", *, score: float | None = None, weight: int = 2**90
    ) -> None:
        """The next group submits, and a bare majority votes for `choice`. One seat in five is mostly harmful."""
        task, draw = self.task, self._random.random
        turns = [group.turn for group in task.groups.values() if group.turn]
        turn = turns[len(task.submissions) % len(turns)]
        harms = {seat: draw() < (0.1 if seat % 5 else 0.8) for seat in sorted(turn.members)}
        verdicts = [Judgement(seat, Verdict.HARMFUL if bad else Verdict.HELPFUL, 0, 0) for seat, bad in harms.items()]
        self._at(turn.leader).submit(task, turn, self._record, self._record, weight, verdicts)
        self.client.reader.refresh()
        submission = task.under_vote
        digest = hashlib.sha256(str(submission.number).encode())
        ballot = Ballot(choice, Model(cid_from_hash(digest.digest()), digest.hexdigest()))
        rising = 0.95 - 0.8 / submission.number**0.5 + 0.01 * draw()
        vote = Vote(ballot, task.label.to_chain(rising if score is None else score), reason)
        self.decide(vote)

    def decide(self, vote: Vote) -> None:
        """Organisations cast it, the committee first, until the open poll is decided; and then confirm any end."""
        task = self.task
        while poll := task.poll:
            seats = [*poll.order, *(seats[0].number for seats in task.organisations.values())]
            waiting = [seat for seat in dict.fromkeys(seats) if not task.has_voted(poll, task.seats[seat])]
            for seat in waiting[: max(1, poll.needed - len(poll.votes))]:
                self._at(seat).vote(task, poll, seat, vote)
            self.client.reader.refresh()

    def dispute(self, submission: int, reason: str) -> None:
        """A node that did not vote on it does. `decide` then settles the dispute."""
        disputed = self.task.submissions[submission - 1]
        seat = next(number for number, seat in self.task.seats.items() if not self.task.has_voted(disputed.poll, seat))
        self._at(seat).dispute(self.task, disputed, seat, Outcome.REFUSED, reason)
        self.client.reader.refresh()

    def report(self, score: Callable[[int, int], float], seats: Iterable[int] | None = None) -> None:
        """Sites attest `score(seat, version)` for each version that is due."""
        task = self.task
        for seat in seats or task.seats:
            due = attested.versions_to_score(task)
            scores = {each.submission or 0: {task.label.metric: score(seat, each.number)} for each in due}
            self._at(seat).attest(task.number, ScoreReport(scores=scores, is_last=task.is_over))
        self.client.reader.refresh()

    def unseat_leader(self, group: int) -> None:
        """Its members complain until the contract replaces it."""
        turn = self.task.groups[group].turn
        for seat in turn.members.keys() - {turn.leader}:
            if self.task.groups[group].turn is turn:
                self._at(seat).complain(self.task, seat, turn)
                self.client.reader.refresh()

    def disband(self, group: int) -> None:
        """Its members leave, so that nobody can lead it, and the contract merges it into another."""
        for seat in sorted(self.task.groups[group].members):
            self._at(seat).move(self.task.number, seat, 0)
        self.client.reader.refresh()
        staying = next(seat.number for seat in self.task.seats.values() if seat.group)
        self._at(staying).expire_turn(self.task.number, self.task.groups[group].turn)
        self.client.reader.refresh()

    def close(self) -> None:
        self.network.stop()

    def _at(self, seat: int) -> Chain:
        return self._nodes[self.task.seats[seat].account]
