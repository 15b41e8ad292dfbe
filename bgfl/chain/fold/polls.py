"""Votes and disputes."""

from bgfl.chain.fold.event import Event, Handlers, model_of
from bgfl.chain.fold.submissions import propose
from bgfl.chain.state import (
    Ballot,
    Dispute,
    Outcome,
    Poll,
    Seat,
    Subject,
    Submission,
    Task,
    Vote,
    best_of,
)

DISSENT = "voted against the majority"


def _committee_drawn(task: Task, event: Event) -> None:
    task.committees[event["term"]] = tuple(event["committee"])


def _proposed(task: Task, event: Event) -> None:
    task.at_issue = propose(task, event)


def _disputed(task: Task, event: Event) -> None:
    task.at_issue = task.submissions[event["submission"] - 1]
    task.disputes.append(Dispute(task.at_issue, event["seat"], event.transaction))


def _poll_opened(task: Task, event: Event) -> None:
    subject, time = Subject(event["subject"]), event["time"]
    submission = None if subject == Subject.CLOSING else task.at_issue
    poll = Poll(event["poll"], subject, submission, time, time + task.rules.vote_seconds, len(task.organisations))
    task.poll, task.penalty_cause = poll, (DISSENT, submission.number if submission else None)
    if submission is None:
        task.is_closing = True
    elif subject == Subject.DISPUTE:
        poll.widened, task.disputes[-1].poll = True, poll
    else:
        poll.committee, poll.epoch = task.committees.get(task.term, ()), len(task.epochs) - 1
        poll.order, submission.poll = _order(task, submission, poll.committee), poll


def _order(task: Task, submission: Submission, committee: tuple[int, ...]) -> tuple[int, ...]:
    """The submitter and other leaders come first, since they hold the files or will need the new version."""

    def rank(seat: Seat) -> tuple[bool, bool, bool]:
        return seat.number != submission.turn.leader, seat.away, seat.number != task.groups[seat.group].leader

    asked = (task.organisations[each] for each in committee or task.organisations if each in task.organisations)
    return tuple(seat.number for seat in sorted((min(seats, key=rank) for seats in asked), key=rank))


def _voted(task: Task, event: Event) -> None:
    assert task.poll is not None
    choice = Outcome(event["ballot"]["choice"])
    names_model = choice == Outcome.ACCEPTED and task.poll.subject == Subject.SUBMISSION
    ballot = Ballot(choice, model_of(event["ballot"]["model"]) if names_model else None)
    task.poll.votes[event["seat"]] = Vote(ballot, event["ballot"]["score"] if names_model else 0, event["reason"])


def widened(task: Task, event: Event) -> None:
    assert task.poll is not None
    task.poll.widened, task.poll.deadline = True, event["time"] + task.rules.vote_seconds


def _dispute_failed(task: Task, event: Event) -> None:
    task.disputes[-1].outcome, task.poll = Outcome(event["outcome"]), None


def _undone(task: Task, event: Event) -> None:
    """Later versions take the numbers of those that are dropped."""
    dispute = task.disputes[-1]
    fallen = dispute.submission
    dispute.outcome, dispute.undone = Outcome(event["outcome"]), task.versions[fallen.head + 1 :]
    for submission in task.submissions[fallen.number - 1 :]:
        submission.is_moot, submission.version = True, None
        if submission.outcome in (None, Outcome.ACCEPTED):
            submission.outcome, submission.decided = Outcome.UNDONE, event["time"]
    del task.versions[fallen.head + 1 :]
    task.accepted = [submission for submission in task.accepted if not submission.is_moot]
    task.top_scorer = best_of(task.versions) if task.head.number else None
    task.poll, task.is_closing, task.recent_records = None, False, ()
    task.penalty_cause = "accepted what was undone", fallen.number
    for group in task.groups.values():
        group.pending = None
        for seat in (task.seats[number] for number in group.members):
            seat.judged_turn, seat.appeal = group.turn.number if group.turn else 0, None
    for seat in task.seats.values():
        seat.away = False


HANDLERS: Handlers = {
    "CommitteeDrawn": _committee_drawn,
    "Proposed": _proposed,
    "Disputed": _disputed,
    "PollOpened": _poll_opened,
    "Voted": _voted,
    "VoteWidened": widened,
    "DisputeFailed": _dispute_failed,
    "Undone": _undone,
}
