"""Where format 1's events differ from today's. Each seat voted for itself, and every submission counted alike."""

from bgfl.chain.fold import consortium, polls, seats, submissions
from bgfl.chain.fold.event import Event, Handlers, model_of
from bgfl.chain.state import Ballot, Consortium, Ending, Outcome, Poll, Role, Seat, State, Subject, Task, Vote
from bgfl.protocol.ledger import ABSENT


def retire(state: Consortium, time: int) -> None:
    """The new contracts admit the members again, and their nodes announce themselves again."""
    for member in state.members.values():
        member.roles, member.endpoint = Role(0), ""
    for task in (task for task in state.tasks.values() if not task.is_over):
        task.state, task.ending, task.ended, task.poll = State.CANCELLED, Ending.UPGRADED, time, None


def _seated(task: Task, event: Event) -> None:
    number, holder = event["seat"], event["holder"]
    seat = Seat(number, holder["account"], holder["rows"], holder["credit"], 0, holder["mayLead"], number)
    seats.add_seat(task, seat, holder["group"])


def _vote_opened(task: Task, event: Event) -> None:
    submission, committee = submissions.propose(task, event), tuple(filter(None, event["committee"]))
    times = event["time"], event["time"] + task.rules.vote_seconds
    submission.poll = Poll(
        submission.number, Subject.SUBMISSION, submission, *times, len(task.seats), committee, committee
    )
    task.poll, task.penalty_cause = submission.poll, (polls.DISSENT, submission.number)


def _voted(task: Task, event: Event) -> None:
    choice = Outcome(event["ballot"]["choice"])
    ballot = Ballot(choice, model_of(event["ballot"]["model"]) if choice == Outcome.ACCEPTED else None)
    task.submissions[event["submission"] - 1].votes[event["seat"]] = Vote(ballot, event["score"], event["reason"])


def _accepted(task: Task, event: Event) -> None:
    """An appeal lasted for one record."""
    submission = submissions.accept(task, event)
    turn, group = submission.turn, task.groups[submission.turn.group]
    if submission.weight or not submissions.others_contribute(task) or group.versions <= task.round:
        _count(task)
        group.versions += 1
    if submission.weight:
        task.head.round = (task.round * len(task.groups) + task.counted) / len(task.groups)
    for seat in (task.seats[each.seat] for each in submission.judgements if each.verdict == ABSENT):
        if seat.group == turn.group and seat.number in turn.members and seat.appeal == turn.members[seat.number].appeal:
            seat.appeal = None


def _dismissed(task: Task, event: Event) -> None:
    submissions.HANDLERS["Dismissed"](task, event)
    if event["outcome"] == Outcome.REFUSED:
        _count(task)


def _count(task: Task) -> None:
    task.round, task.counted = divmod(task.round * len(task.groups) + task.counted + 1, len(task.groups))


HANDLERS: Handlers = consortium.HANDLERS | {
    "Seated": _seated,
    "VoteOpened": _vote_opened,
    "Voted": _voted,
    "Accepted": _accepted,
    "Dismissed": _dismissed,
}
