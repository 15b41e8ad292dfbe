"""Screening one step with no shared rows: sizes are measured again, and the leader's own view is taken as recorded."""

import math
from collections.abc import Mapping

import numpy as np

from bgfl.protocol.merging import Changes, apply_change
from bgfl.protocol.screening.rule import Reading
from bgfl.protocol.screening.sites import DOUBLING, SiteReading, screen
from bgfl.protocol.turn import Turn
from bgfl.protocol.verdicts import Ruling
from bgfl.verify.context import TaskContext
from bgfl.verify.faults import FaultError
from bgfl.verify.steps import StepInput

_LEAST_SQUARES, _MOST_SQUARES = 1e-300, 1e300


class SiteScreening:
    def __init__(self, context: TaskContext, turn: Turn, given: StepInput, changes: Changes) -> None:
        self._context, self._turn, self._given, self._changes = context, turn, given, changes
        self._taken: dict[int, SiteReading] = {}

    def screen(self, weights: Mapping[int, int]) -> dict[int, Ruling]:
        seats = sorted(weights)
        readings = self._measured(seats) if self._given.recorded is None else self._checked(seats)
        self._taken = {reading.seat: reading for reading in readings}
        records = (self._context.store.record(cid) for cid in self._turn.recent_records)
        earlier = {each[0]: each[1] for record in records for step in record.steps for each in step.readings}
        return screen(weights, self._taken, earlier)

    def finish(self) -> tuple[Reading, ...]:
        taken = tuple(map(tuple, self._taken.values()))
        if self._given.recorded and self._given.recorded.readings != taken:
            raise FaultError("the record has readings that screening never asks for")
        return taken

    def _measured(self, seats: list[int]) -> list[SiteReading]:
        own, base, changes = self._context.own_rows, self._given.base, self._changes
        if own is None:
            return [SiteReading(seat, self._size(seat), 0) for seat in seats]
        with np.errstate(over="ignore", invalid="ignore"):
            looks_harmful = own.judge_of(base)
            return [
                SiteReading(
                    seat, self._size(seat), int(looks_harmful(apply_change(changes.manifest, base, changes.load(seat))))
                )
                for seat in seats
            ]

    def _checked(self, seats: list[int]) -> list[SiteReading]:
        assert self._given.recorded is not None
        recorded = self._given.recorded.readings
        if [each[:1] for each in recorded if len(each) == len(SiteReading._fields)] != [(seat,) for seat in seats]:
            raise FaultError("the record does not have one reading for each update")
        readings = [SiteReading(*each) for each in recorded if len(each) == len(SiteReading._fields)]
        for reading in readings:
            if abs(reading.size - self._size(reading.seat)) > 1:
                raise FaultError(f"the recorded size of seat {reading.seat} is not that of its update")
        return readings

    def _size(self, seat: int) -> int:
        change, specs = self._changes.load(seat), self._changes.manifest.moving
        with np.errstate(over="ignore"):
            parts = (change[name] for name, spec in specs.items() if spec.role == "parameter")
            squares = sum(float(np.square(part, dtype=np.float64).sum()) for part in parts)
        return round(DOUBLING * math.log2(min(_MOST_SQUARES, max(_LEAST_SQUARES, squares))) / 2)
