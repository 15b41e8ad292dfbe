"""The arithmetic of `contracts/Formulas.sol`, so that leaders can predict it and auditors can check it."""

from typing import Literal

from bgfl.protocol.merging import ONE
from bgfl.protocol.verdicts import Verdict

CreditRule = Literal["verdicts", "sigmoid", "none"]

MAX_PACE = 2 * ONE
FIRST_CREDIT = 500_000
CREDIT_RISE = 200_000
CREDIT_FALL = 300_000
MIN_CREDIT = 10_000
MAX_MARK = 250
"""A mark is an update's own validation accuracy in 250ths. Only the sigmoid rule uses it."""


def mixing_weight(weight: int, live_weight: int, live_groups: int, staleness: int, own: int, total: int) -> int:
    """α = share × pace × freshness, at most 1.

    `own` and `total` count the versions made by this group and by all live groups, this one included.
    """
    if weight == 0:
        return 0
    share = ONE * weight // live_weight
    fair_count = -(-total // live_groups)
    pace = min(MAX_PACE, ONE * fair_count // own)
    excess = max(0, staleness - (live_groups - 1))
    return min(ONE, share * pace * (2 * live_groups + excess) // (2 * ONE * (live_groups + excess)))


def member_weight(rule: CreditRule, rows: int, credit: int) -> int:
    if rule == "verdicts":
        return rows * (credit * credit // ONE)
    return credit if rule == "sigmoid" else rows * ONE


def next_credit(rule: CreditRule, credit: int, verdict: Verdict, mark: int) -> int:
    if rule == "sigmoid":
        return _sigmoid(credit + ONE * mark // MAX_MARK)
    if rule == "none" or verdict == Verdict.NEUTRAL:
        return credit
    if verdict == Verdict.HELPFUL:
        return credit + (ONE - credit) * CREDIT_RISE // ONE
    return max(MIN_CREDIT, credit - credit * CREDIT_FALL // ONE)


def penalised(credit: int) -> int:
    """The credit left to a leader whose submission was refused, or a voter who opposed the majority."""
    return max(MIN_CREDIT, credit // 4)


def are_close(score: int, other: int) -> bool:
    """Whether two honest machines could have measured these scores: within 0.5% of `score`, or 0.005 below one."""
    return 200 * abs(score - other) <= max(abs(score), ONE)


def _sigmoid(x: int) -> int:
    """Eq. 6 on [0, 2], as ½ + ½·tanh(x/2) with a Padé approximant that is within 2·10⁻⁴."""
    square = x * x // ONE
    return ONE // 2 + x * (60 * ONE + square) // (240 * ONE + 24 * square)
