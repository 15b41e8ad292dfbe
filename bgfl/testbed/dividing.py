"""Dividing a run's data into validation rows, test rows and each node's share."""

from dataclasses import dataclass
from functools import cached_property

from bgfl.data.cells import label_key, labels
from bgfl.data.sources import Source, choose_data_settings, hold_out
from bgfl.data.splitting import held_out_count
from bgfl.protocol.settings import BY_SITES, TaskSettings
from bgfl.testbed.partition import partition


@dataclass(frozen=True)
class Division:
    """`notes` say what was chosen for the user.

    Where the sites score, `validation` is all of their rows. It then serves only to find faults before the run starts.
    """

    settings: TaskSettings
    shares: list[Source]
    validation: Source
    test: Source
    notes: list[str]

    @property
    def by_sites(self) -> bool:
        return self.settings.validation == BY_SITES

    @cached_property
    def needs_survey(self) -> bool:
        """Whether the sites' statistics would add to the schema. It spares most runs the asking."""
        data = self.settings.data

        def known(source: Source, name: str) -> set[str]:
            return set(map(label_key, labels(source.column(name), data)[1]))

        return self.by_sites or any(
            known(share, name) - known(self.validation, name) for name in data.categories for share in self.shares
        )


def divide(
    settings: TaskSettings, data: Source, validation: Source | None, test: Source | None, scheme: str, nodes: int
) -> Division:
    chosen, notes = choose_data_settings(data, settings.data)
    count = held_out_count(len(data))
    if validation is None and settings.validation != BY_SITES:
        data, validation = hold_out(data, chosen, count / len(data), settings.seed)
        notes.append(f"Held out {len(validation):,} rows for validation.")
    if test is None:
        data, test = hold_out(data, chosen, count / len(data), settings.seed)
        notes.append(f"Held out {len(test):,} rows for the test.")
    shares = partition(data, chosen, scheme, nodes, settings.seed)
    return Division(settings.model_copy(update={"data": chosen}), shares, validation or data, test, notes)
