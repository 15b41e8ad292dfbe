"""Everything about a task that can be settled, and found wrong, before anything is published."""

import math
import time
from dataclasses import dataclass

from bgfl.chain.state import Requirements, Rules
from bgfl.data.preprocessing import encode
from bgfl.data.rows import Rows
from bgfl.data.sources import Source
from bgfl.protocol.errors import InputError
from bgfl.protocol.limits import MAX_MODEL_BYTES, MAX_TENSORS, MAX_VALIDATION_BYTES, MIB
from bgfl.protocol.merging import ONE
from bgfl.protocol.schema import Blueprint, Schema
from bgfl.protocol.settings import BY_SITES, TaskSettings
from bgfl.protocol.task import MAX_SCORE, Label, ScoredBy
from bgfl.publisher.initial_model import Start, chosen_metric, plan_blueprint, prepare_model
from bgfl.split.network import LayerRow

_SIGNIFICANT_DECIMALS = 6
_LEAST_VOTE_SECONDS, _UPDATES_IN_A_STEP, _SLOWER_MACHINE = 15, 12, 20
_BYTES_HANDLED_A_SECOND = 8 * MIB
_JUDGING_SECONDS = 60
"""What a leader gets for each step beyond the members' deadline."""
_BLOCKS_IN_A_DEADLINE = 4
"""To see an event, to send an answer, and to send it again if it sticks."""


@dataclass(frozen=True)
class Draft:
    settings: TaskSettings
    schema: Schema
    validation: Rows
    """Where the sites score, made-up or example rows, which are not published."""
    start: Start
    label: Label

    def requirements(self, block_seconds: int) -> Requirements:
        selection = self.settings.selection
        return Requirements(
            compute=round(1000 * selection.compute),
            latency=round(1000 * selection.latency),
            reputation=round(ONE * selection.reputation),
            nodes=selection.min_nodes,
            join_seconds=max(selection.window, _BLOCKS_IN_A_DEADLINE * block_seconds),
        )

    def rules(self, block_seconds: int) -> Rules:
        step, stop, delay = self.settings.step, self.settings.stop, _BLOCKS_IN_A_DEADLINE * block_seconds
        return Rules(
            rounds=stop.rounds,
            patience=stop.patience,
            time_limit=stop.time_limit,
            turn_seconds=step.count * (step.deadline + _JUDGING_SECONDS) + delay,
            vote_seconds=max(self.settings.vote.deadline or self._vote_seconds() + delay, delay),
            target=MAX_SCORE if stop.target is None else self.label.to_chain(stop.target),
            credit_rule=self.settings.credit_rule,
            rounds_need_majority=step.quorum > 0,
        )

    def _vote_seconds(self) -> int:
        """Enough to fetch and score a large group's updates, on a slow line and a much slower machine than this."""
        began = time.monotonic()
        self.start.learner.metrics(self.start.weights, self.validation)
        per_update = _SLOWER_MACHINE * (time.monotonic() - began) + self.start.learner.manifest.moving_bytes / MIB
        return math.ceil(_LEAST_VOTE_SECONDS + _UPDATES_IN_A_STEP * self.settings.step.count * per_update)


def draft_task(settings: TaskSettings, validation: Source) -> Draft:
    """`settings.data` has been through `choose_data_settings`."""
    blueprint = plan_blueprint(settings, validation)
    return draft_on(settings, blueprint, encode(validation, blueprint.data_schema), "shared")


def draft_on(settings: TaskSettings, blueprint: Blueprint, rows: Rows, scored_by: ScoredBy) -> Draft:
    settings = settings.model_copy(update={"model": blueprint.model, "training": blueprint.training})
    _check_size("the encoded validation set", rows.x.nbytes + rows.y.nbytes, MAX_VALIDATION_BYTES)
    start = prepare_model(blueprint, settings.seed, rows)
    schema = start.learner.blueprint.data_schema
    label = _label(settings, schema, scored_by)
    if settings.split != "off":
        LayerRow(start.learner).check(settings.split, settings.split_cuts)
    tensors = start.weights | start.frozen
    if len(tensors) > MAX_TENSORS:
        raise InputError(f"the model has {len(tensors):,} tensors, and the limit is {MAX_TENSORS:,}")
    _check_size("the model", sum(tensor.nbytes for tensor in tensors.values()), MAX_MODEL_BYTES)
    if settings.privacy.guarantee:
        from bgfl.learning.private import try_privately

        try_privately(start.learner, start.weights, rows)
        if scored_by == "sites" and schema.own.evaluates:
            raise InputError("privacy.epsilon cannot cover the scores of an own evaluate; remove it, or share rows")
    published = settings.without_paths().changed({"validation": BY_SITES} if scored_by == "sites" else {})
    return Draft(_with_patience(published, start.learner.manifest.moving_bytes), schema, rows, start, label)


def _with_patience(settings: TaskSettings, model_bytes: int) -> TaskSettings:
    """A node that copies, hashes or seals a large model cannot answer meanwhile, above all on a busy machine."""
    more = model_bytes // _BYTES_HANDLED_A_SECOND
    if not more or "silence" in settings.step.model_fields_set:
        return settings
    return settings.changed({"step.silence": settings.step.silence + more})


def _label(settings: TaskSettings, schema: Schema, scored_by: ScoredBy) -> Label:
    metric = chosen_metric(settings, schema)
    magnitude = math.floor(math.log10(schema.scale_of(metric)))
    return Label(
        name=settings.name,
        description=settings.description,
        dataset=settings.dataset,
        metric=metric,
        decimals=_SIGNIFICANT_DECIMALS - magnitude,
        privacy=settings.privacy.guarantee,
        scored_by=scored_by,
        screened=settings.screens,
    )


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{what} takes {size // MIB:,} MiB, and the limit is {limit // MIB:,} MiB")
