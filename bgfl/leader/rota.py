"""Who checks a submission, and when. A bare majority votes, and the rest step in if it is slow or anyone objects."""

from bgfl.chain.state import Poll, Seat, Subject, Task

_LEAST_RESERVE_SECONDS = 0.5


def is_watcher(poll: Poll, seat: Seat) -> bool:
    """Whether it checks the submission even if a committee accepts it first. A minority cannot be all of these."""
    return seat.number in poll.order[: poll.organisations // 2 + 1]


def patience(task: Task, poll: Poll, seat: Seat, checking_seconds: float) -> float:
    """How long the seat leaves the vote to others."""
    reserve = _LEAST_RESERVE_SECONDS + 3 * checking_seconds
    if poll.widened or poll.subject != Subject.SUBMISSION:
        return 0 if speaks_first(task, seat) or seat.number in poll.order else reserve
    if seat.number in poll.order:
        return 0 if seat.number in poll.order[: poll.needed] else reserve
    return max(2 * reserve, task.rules.vote_seconds / 3) if poll.committee else 2 * reserve


def is_on_call(task: Task, seat: Seat) -> bool:
    """Whether a vote may soon wait for this seat."""
    poll, last = task.poll, task.at_issue and task.at_issue.poll
    if (poll and (poll.widened or task.is_closing)) or (last and seat.number in last.order):
        return True
    drawn = [task.committees.get(term) for term in (task.term, task.term + 1)]
    is_near_the_end = task.round + 1 >= task.rules.rounds
    is_asked = is_near_the_end or any(committee is None or seat.organisation in committee for committee in drawn)
    return is_asked and speaks_first(task, seat)


def speaks_first(task: Task, seat: Seat) -> bool:
    """Whether it is the one of its organisation's seats that votes unless a better placed one is asked."""
    return seat is min(task.organisations.get(seat.organisation, ()), key=lambda each: each.away, default=None)
