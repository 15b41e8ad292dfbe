"""Who checks a submission, and when. A bare majority votes, and the rest step in if it is slow or anyone objects."""

from bgfl.chain.state import Poll, Seat, Subject, Task

_LEAST_RESERVE_SECONDS = 0.5


def is_watcher(task: Task, poll: Poll, seat: Seat) -> bool:
    """Whether it checks what a committee has accepted. With those who voted, the watchers make a majority of all."""
    if not poll.committee or poll.widened or task.has_voted(poll, seat) or not speaks_first(task, seat):
        return False
    assert poll.submission is not None
    voters = {task.seats[number].organisation for number in poll.votes}
    submitter = task.seats[poll.submission.turn.leader].organisation

    def rank(each: int) -> tuple[int, ...]:
        """The submitter holds the files. The others serve for a term, and so hold what came before."""
        return each not in voters, each != submitter, each not in poll.committee, each < poll.committee[0], each

    return seat.organisation in sorted(task.organisations, key=rank)[: poll.organisations // 2 + 1]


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
