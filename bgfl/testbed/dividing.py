"""Dividing a run's data into validation rows, test rows and each node's share."""

from dataclasses import dataclass

from bgfl.data.sources import Source, choose_data_settings, hold_out
from bgfl.protocol.settings import TaskSettings
from bgfl.testbed.partition import partition

_HELD_OUT = 0.15
_MOST_HELD_OUT = 5000


@dataclass(frozen=True)
class Division:
    """`notes` say what was chosen for the user."""

    settings: TaskSettings
    shares: list[Source]
    validation: Source
    test: Source
    notes: list[str]


def divide(
    settings: TaskSettings, data: Source, validation: Source | None, test: Source | None, scheme: str, nodes: int
) -> Division:
    chosen, notes = choose_data_settings(data, settings.data)
    count = min(_MOST_HELD_OUT, _HELD_OUT * len(data))
    if validation is None:
        data, validation = hold_out(data, chosen, count / len(data), settings.seed)
        notes.append(f"Held out {len(validation):,} rows for validation.")
    if test is None:
        data, test = hold_out(data, chosen, count / len(data), settings.seed)
        notes.append(f"Held out {len(test):,} rows for the test.")
    shares = partition(data, chosen, scheme, nodes, settings.seed)
    return Division(settings.model_copy(update={"data": chosen}), shares, validation, test, notes)
