"""Adding up the sites' statistics. What a column is, and where its values lie, is for most organisations to say."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from bgfl.protocol.statistics import ArrayStatistics, ColumnStatistics, Spread, Statistics

_ROWS_CAP = 3
_FAR = 10
"""A site is left out of a column's mean if it lies this many usual deviations from the middle site."""
_MOST_BINS, _MOST_CATEGORIES = 32, 1000


@dataclass(frozen=True)
class Voice[T]:
    """What one node said. `rows` is capped, as in a task. A masked sum has several `votes`."""

    node: str
    organisation: str
    rows: float
    said: T
    votes: int = 1

    def on[U](self, part: U) -> Voice[U]:
        return Voice(self.node, self.organisation, self.rows, part, self.votes)


class Pool:
    """`name_key` and `label_key` give equal keys to two spellings of one column, and of one category."""

    def __init__(self, name_key: Callable[[str], str], label_key: Callable[[str], str]) -> None:
        self.outliers: dict[str, list[str]] = defaultdict(list)
        """By node, the columns in which it lies far from the rest."""
        self._name_key, self._label_key = name_key, label_key

    def of(self, answers: Sequence[Voice[Statistics]]) -> Statistics:
        cap = _ROWS_CAP * _middle([each.on(each.said.rows) for each in answers])
        voices = [replace(each, rows=max(1, min(cap, each.said.rows))) for each in answers]
        by_name: dict[str, dict[str, Voice[ColumnStatistics]]] = defaultdict(dict)
        for voice in voices:
            for column in voice.said.columns:
                by_name[self._name_key(column.name)][voice.node] = voice.on(column)
        labelled = _commonest([each.on(each.said.targets) for each in voices], len)
        targets = [self._column([each.on(each.said[at]) for each in labelled]) for at in range(len(labelled[0].said))]
        arrays = [each.on(each.said.arrays) for each in voices if each.said.arrays]
        columns = [list(each.values()) for each in by_name.values()]
        return Statistics(
            rows=_total(each.said.rows for each in voices),
            target=targets[0] if targets else None,
            further_targets=tuple(targets[1:]),
            columns=tuple(self._column(each) for each in columns if _are_most(each, voices)),
            arrays=self._arrays(arrays) if _are_most(arrays, voices) else None,
            form=_commonest(voices, lambda said: said.form)[0].said.form,
        )

    def _column(self, voices: Sequence[Voice[ColumnStatistics]]) -> ColumnStatistics:
        voices = _commonest(voices, lambda column: column.kind)
        name = _commonest(voices, lambda column: column.name)[0].said.name
        return ColumnStatistics(
            name=name,
            kind=voices[0].said.kind,
            gaps=_total(each.said.gaps for each in voices),
            spread=self.spread(name, [each.on(each.said.spread) for each in voices if each.said.spread]),
            categories=self._categories(voices),
            trend=any(each.said.trend for each in voices),
            cycles=tuple(sorted({cycle for each in voices for cycle in each.said.cycles})),
        )

    def _categories(self, voices: Sequence[Voice[ColumnStatistics]]) -> dict[str, int]:
        """Those that most organisations have come first."""
        counts, spellings, holders = Counter[str](), dict[str, str](), defaultdict[str, set[str]](set)
        for voice in voices:
            for name, count in voice.said.categories.items():
                spellings.setdefault(key := self._label_key(name), name)
                counts[key] += count
                holders[key].add(voice.organisation)
        ranked = sorted(counts, key=lambda key: (-len(holders[key]), -counts[key], key))[:_MOST_CATEGORIES]
        return {spellings[key]: _total([counts[key]]) for key in ranked}

    def _arrays(self, voices: Sequence[Voice[ArrayStatistics]]) -> ArrayStatistics:
        voices = _commonest(voices, lambda arrays: (arrays.layout, arrays.shape, arrays.axis, len(arrays.spreads)))
        first = voices[0].said
        parts = ([each.on(each.said.spreads[index]) for each in voices] for index in range(len(first.spreads)))
        return first.model_copy(update={"spreads": tuple(self.spread("x", part) for part in parts)})

    def spread(self, name: str, voices: Sequence[Voice[Spread]]) -> Spread | None:
        if not voices:
            return None
        centre = _middle([each.on(each.said.mean) for each in voices])
        reaches = [each.on(max(each.said.deviation, abs(each.said.mean - centre))) for each in voices]
        limit = _FAR * _middle(reaches) or math.inf
        for far in (each for each in reaches if each.said > limit and name not in self.outliers[each.node]):
            self.outliers[far.node].append(name)
        near = [voice for voice, reach in zip(voices, reaches, strict=True) if reach.said <= limit]
        rows = sum(each.rows for each in near)
        mean = sum(each.rows * each.said.mean for each in near) / rows
        variance = sum(each.rows * (each.said.deviation**2 + (each.said.mean - mean) ** 2) for each in near) / rows
        exponent, bins = _histogram([each.said for each in near if each.said.bins])
        return Spread.model_construct(mean=mean, deviation=math.sqrt(variance), exponent=exponent, bins=bins)


def _histogram(spreads: Sequence[Spread]) -> tuple[int, dict[int, int]]:
    exponent = max((each.exponent for each in spreads), default=0)
    while True:
        bins = Counter[int]()
        for spread in spreads:
            for index, count in spread.bins.items():
                bins[index >> (exponent - spread.exponent)] += count
        if not bins or max(bins) - min(bins) < _MOST_BINS:
            return exponent, dict(sorted(bins.items()))
        exponent += 1


def _middle(voices: Sequence[Voice[float]]) -> float:
    values = defaultdict(list)
    for voice in voices:
        values[voice.organisation, voice.votes].append(voice.said)
    return median(median(said) for (_, votes), said in values.items() for _ in range(votes))


def _commonest[T](voices: Sequence[Voice[T]], view: Callable[[T], Hashable]) -> list[Voice[T]]:
    camps = defaultdict(list)
    for voice in voices:
        camps[view(voice.said)].append(voice)
    return max(camps.values(), key=_organisations)


def _are_most[T](some: Sequence[Voice[T]], everyone: Sequence[Voice[Statistics]]) -> bool:
    return 2 * _organisations(some) > _organisations(everyone)


def _organisations[T](voices: Sequence[Voice[T]]) -> int:
    return sum({each.organisation: each.votes for each in voices}.values())


def _total(counts: Iterable[int]) -> int:
    return min(2**32 - 1, sum(counts))
