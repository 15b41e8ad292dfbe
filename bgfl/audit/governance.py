"""What the chain alone shows: each mixing weight, vote, credit and election, worked out again from earlier events."""

import statistics
from collections import Counter

from bgfl.audit.report import Finding
from bgfl.chain.events import Event
from bgfl.chain.state import Consortium, Outcome, Submission, Task
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.formulas import mixing_weight, next_credit, penalised
from bgfl.protocol.ledger import ABSENT
from bgfl.protocol.merging import ONE
from bgfl.protocol.verdicts import Verdict

_UNRELIABLE_LAPSES = 2
_SCORES_COUNTED = 4


class GovernanceCheck:
    """Give it each event just before the event is applied to `consortium`."""

    def __init__(self, consortium: Consortium, task: int) -> None:
        self.checked: Counter[str] = Counter()
        self.finding: Finding | None = None
        self._consortium, self._number = consortium, task
        self._checks = {
            "TurnOpened": self._election,
            "VoteOpened": self._mixing_weight,
            "Accepted": self._acceptance,
            "Penalised": self._penalty,
        }

    def __call__(self, event: Event) -> None:
        if event.task == self._number and event.name in self._checks and self.finding is None:
            self._checks[event.name](self._consortium.tasks[self._number], event)

    def _election(self, task: Task, event: Event) -> None:
        standings = {
            seat.number: seat.credit + ONE * (seat.lapses < _UNRELIABLE_LAPSES)
            for seat in (task.seats[number] for number in sorted(task.groups[event["group"]].members))
            if seat.may_lead and not seat.away
        }
        elected = max(standings, key=standings.__getitem__, default=0)
        self._expect("elections", event, f"the leader of group {event['group']}", event["leader"], elected)

    def _mixing_weight(self, task: Task, event: Event) -> None:
        submission = task.submissions[event["submission"] - 1]
        own = task.groups[submission.turn.group]
        others = [group for group in task.groups.values() if group.live and group is not own]
        alpha = mixing_weight(
            submission.weight,
            submission.weight + sum(group.weight for group in others),
            len(others) + 1,
            task.head.number - submission.turn.base,
            own.versions + 1,
            own.versions + 1 + sum(group.versions for group in others),
        )
        self._expect("mixing weights", event, "the mixing weight", event["alpha"], alpha)

    def _acceptance(self, task: Task, event: Event) -> None:
        submission = task.submissions[event["submission"] - 1]
        self._majority(submission, event)
        for judgement, credit in zip(submission.judgements, event["credits"], strict=True):
            due = task.seats[judgement.seat].credit
            if judgement.verdict != ABSENT:
                due = next_credit(task.rules.credit_rule, due, Verdict(judgement.verdict), judgement.mark)
            self._expect("credits", event, f"the credit of seat {judgement.seat}", credit, due)

    def _majority(self, submission: Submission, event: Event) -> None:
        model = cid_from_hash(event["model"]["cid"]), event["model"]["digest"].hex()
        scores = [vote.score for vote in submission.votes.values() if vote.ballot == (Outcome.ACCEPTED, model)]
        electorate = len(submission.votes if submission.plenary else submission.committee)
        self._expect("majorities", event, "whether a majority voted for it", True, len(scores) > electorate // 2)
        if scores:
            self._expect("scores", event, "the score", event["score"], statistics.median_low(scores[:_SCORES_COUNTED]))

    def _penalty(self, task: Task, event: Event) -> None:
        due = penalised(task.seats[event["seat"]].credit)
        self._expect("credits", event, f"the credit of seat {event['seat']}", event["credit"], due)

    def _expect(self, kind: str, event: Event, what: str, recorded: object, due: object) -> None:
        self.checked[kind] += 1
        if recorded != due and self.finding is None:
            self.finding = Finding(
                submission=event.fields.get("submission", len(self._consortium.tasks[self._number].submissions)),
                where=f"transaction {event.transaction}",
                fault=f"{what} is {recorded} on the chain, but the rules give {due}; these are not BGFL's contracts",
                signers={},
            )
