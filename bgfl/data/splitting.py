"""Setting validation rows aside, without parting rows that belong together."""

import numpy as np

from bgfl.data.cells import labels
from bgfl.data.choices import kind_of
from bgfl.data.raw import Source
from bgfl.data.series import timeline, units
from bgfl.protocol.errors import DataError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array

_HELD_OUT, _MOST_HELD_OUT = 0.15, 5000


def held_out_count(rows: int) -> float:
    return min(_MOST_HELD_OUT, _HELD_OUT * rows)


def hold_out(source: Source, data: DataSettings, fraction: float, seed: int) -> tuple[Source, Source]:
    """The rest, and about `fraction` of the rows or units, with some of every class; both keep their order.

    Of a single series the end is held out, since its neighbouring windows are nearly the same.
    """
    if is_one_series(source, data):
        held = timeline(source, data).own >= (1 - fraction) * len(source)
    else:
        random, (bundle, classes) = np.random.default_rng(seed), bundles(source, data)
        chosen = np.zeros(len(classes), bool)
        for code in np.unique(classes[classes >= 0]):
            members = np.flatnonzero(classes == code)
            chosen[random.permutation(members)[: max(1, round(fraction * len(members)))]] = True
        held = chosen[bundle]
    labelled = strata(source, data) >= 0
    if not held[labelled].any() or held[labelled].all():
        counted = "units" if data.unit else "rows"
        raise DataError(f"{source.origin} has too few {counted} with a target to hold some out for validation")
    return source.take(np.flatnonzero(~held)), source.take(np.flatnonzero(held))


def hold_out_by_chance(source: Source, data: DataSettings, fraction: float, seed: int) -> tuple[Source, Source]:
    """For differential privacy: each row or unit is drawn by itself, so that none has a say in where another goes."""
    if is_one_series(source, data):
        return hold_out(source, data, fraction, seed)
    bundle = units(source, data) if data.unit else np.arange(len(source))
    held = (np.random.default_rng(seed).random(bundle.max() + 1) < fraction)[bundle]
    if held.all() or not held.any():
        raise DataError(f"{source.origin} has too few rows or units to hold some out")
    return source.take(np.flatnonzero(~held)), source.take(np.flatnonzero(held))


def is_one_series(source: Source, data: DataSettings) -> bool:
    return data.is_series and not units(source, data).any()


def strata(source: Source, data: DataSettings) -> Array:
    """Each row's class, or for a quantity its tenth of the sorted targets; -1 for a row with no target."""
    if kind_of(source, data) == "classification":
        return labels(source.target(data), data)[0]
    return _ranges(source.numbers(source.target(data), data))


def bundles(source: Source, data: DataSettings) -> tuple[Array, Array]:
    """Each row's bundle, which is its unit or else the row alone; and each bundle's stratum.

    A unit has the stratum of its rarest class, or of its mean target.
    """
    classes = strata(source, data)
    if data.unit is None:
        return np.arange(len(source)), classes
    unit, labelled = units(source, data), classes >= 0
    count = int(unit.max()) + 1
    if kind_of(source, data) == "regression":
        values = source.numbers(source.target(data), data)[labelled]
        sums, sizes = (np.bincount(unit[labelled], weights, count) for weights in (values, None))
        return unit, _ranges(sums / np.where(sizes, sizes, np.nan))
    rarity = (-np.bincount(classes[labelled])).argsort(kind="stable").argsort()
    rarest = np.full(count, -1)
    np.maximum.at(rarest, unit[labelled], rarity[classes[labelled]])
    return unit, np.where(rarest < 0, -1, np.searchsorted(np.unique(rarest[rarest >= 0]), rarest))


def _ranges(values: Array) -> Array:
    known = int((~np.isnan(values)).sum())
    ranks = values.argsort(kind="stable").argsort()
    return np.where(np.isnan(values), -1, ranks * min(10, 1 + known // 50) // max(known, 1))
