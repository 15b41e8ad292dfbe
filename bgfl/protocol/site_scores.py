"""The scores that sites report for their own rows, and the version that they choose.

A report cannot be measured again, so only a majority of organisations can prefer a version to the last.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Annotated

from pydantic import Field

from bgfl.protocol.base import Record
from bgfl.protocol.learning_settings import Metric
from bgfl.protocol.messages import Count

Metrics = dict[Metric, Annotated[float, Field(ge=-1e300, le=1e300)]]
type ByOrganisation = Mapping[int, float]
"""Each organisation's score of one version, turned so that higher is better."""


class ScoreReport(Record):
    scores: dict[Count, Metrics]
    """By the submission that made the version, since an undone version's number is used again. 0 is version 0."""
    is_last: bool


def pooled(scores: Sequence[float]) -> float:
    """The mean without the highest and the lowest third, so that a third cannot move it beyond the others' range."""
    cut = len(scores) // 3
    return fmean(sorted(scores)[cut : len(scores) - cut])


def chosen(last: int, scores: Mapping[int, ByOrganisation], organisations: int) -> int:
    """Of the versions that a majority finds better than `last`, the one with the greatest median gain."""
    due = scores.get(last, {})
    gains = {version: [each[by] - due[by] for by in each.keys() & due.keys()] for version, each in scores.items()}
    better = [version for version, each in gains.items() if 2 * sum(gain > 0 for gain in each) > organisations]
    return max(better, key=lambda version: (median(gains[version]), version), default=last)
