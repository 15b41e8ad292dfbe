"""How format 1 counted a vote."""

import statistics

from bgfl.chain.state import Poll

_SCORES_COUNTED = 4


def result(poll: Poll, scores: list[int]) -> tuple[bool, int | None]:
    """Whether the votes that gave these scores were enough, and the score that they set."""
    electorate = len(poll.votes if poll.widened else poll.committee)
    return len(scores) > electorate // 2, statistics.median_low(scores[:_SCORES_COUNTED]) if scores else None
