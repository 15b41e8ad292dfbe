"""What the chain alone shows: each mixing weight, vote, credit and election, worked out again from earlier events."""

from collections import Counter

from bgfl.audit.report import Finding
from bgfl.chain.fold.event import Event, model_of
from bgfl.chain.format1 import votes as format1_votes
from bgfl.chain.state import Consortium, Outcome, Submission, Task
from bgfl.protocol.formulas import mixing_weight, next_credit, penalised
from bgfl.protocol.ledger import ABSENT
from bgfl.protocol.merging import ONE
from bgfl.protocol.verdicts import Verdict

_UNRELIABLE_LAPSES = 2


class GovernanceCheck:
    """Give it each event just before the event is applied to `consortium`."""

    def __init__(self, consortium: Consortium, task: int) -> None:
        self.checked: Counter[str] = Counter()
        self.finding: Finding | None = None
        self._consortium, self._number = consortium, task
        self._checks = {
            "TurnOpened": self._election,
            "Proposed": self._mixing_weight,
            "VoteOpened": self._mixing_weight,  # its name in format 1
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
        in_office = task.groups[event["group"]].leader if task.format > 1 else 0
        elected = max(standings, key=lambda seat: (standings[seat], seat == in_office), default=0)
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
        poll, ballot = submission.poll, (Outcome.ACCEPTED, model_of(event["model"]))
        assert poll is not None
        scores = [vote.score for vote in poll.votes.values() if vote.ballot == ballot]
        if event.format == 1:
            is_carried, score = format1_votes.result(poll, scores)
        else:
            score, support = Counter(scores).most_common(1)[0] if scores else (None, 0)
            is_carried = support >= min(poll.needed, poll.organisations // 2 + 1)
        self._expect("majorities", event, "whether a majority voted for it", True, is_carried)
        self._expect("scores", event, "the score", event["score"], score)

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
