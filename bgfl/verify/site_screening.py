"""Screening one step with no shared rows: size and travel are measured again, and the leader's view is as recorded."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bgfl.protocol.merging import Changes, apply_change
from bgfl.protocol.screening.measures import Course, parameters_of, sample_of, size_of
from bgfl.protocol.screening.readings import Reading
from bgfl.protocol.screening.sites import SiteReading, View, screen
from bgfl.protocol.verdicts import Ruling
from bgfl.verify.context import TaskContext
from bgfl.verify.faults import FaultError
from bgfl.verify.steps import StepInput


class SiteScreening:
    def __init__(self, context: TaskContext, given: StepInput, changes: Changes, sizes: Mapping[int, int]) -> None:
        self._context, self._given, self._changes, self._sizes = context, given, changes, sizes
        self._taken: dict[int, SiteReading] = {}

    def screen(self, weights: Mapping[int, int]) -> dict[int, Ruling]:
        seats = sorted(weights)
        readings = self._measured(seats) if self._given.recorded is None else self._checked(seats)
        self._taken = {reading.seat: reading for reading in readings}
        return screen(weights, self._taken, self._sizes)

    def finish(self) -> tuple[Reading, ...]:
        taken = tuple(map(tuple, self._taken.values()))
        if self._given.recorded and self._given.recorded.readings != taken:
            raise FaultError("the record has readings that screening never asks for")
        return taken

    def _measured(self, seats: list[int]) -> list[SiteReading]:
        own, base, changes, readings = self._context.own_rows, self._given.base, self._changes, []
        with np.errstate(over="ignore", invalid="ignore"):
            view_of = own.judge_of(base) if own else lambda _: View.PLAUSIBLE
            for seat in seats:
                size, view = self._size(seat), view_of(apply_change(changes.manifest, base, changes.load(seat)))
                readings.append(SiteReading(seat, size, self._travel(seat, size), int(view)))
        return readings

    def _checked(self, seats: list[int]) -> list[SiteReading]:
        assert self._given.recorded is not None
        recorded = self._given.recorded.readings
        if [each[:1] for each in recorded if len(each) == len(SiteReading._fields)] != [(seat,) for seat in seats]:
            raise FaultError("the record does not have one reading for each update")
        readings = [SiteReading(*each) for each in recorded if len(each) == len(SiteReading._fields)]
        for seat, size, travel, _ in readings:
            if abs(size - self._size(seat)) > 1 or travel != self._travel(seat, size):
                raise FaultError(f"the recorded size or travel of seat {seat} is not that of its update")
        return readings

    def _size(self, seat: int) -> int:
        return size_of(parameters_of(self._changes.manifest, self._changes.load(seat)))

    def _travel(self, seat: int, size: int) -> int:
        return self._course.travel(
            self._course.along(sample_of(self._changes.manifest, self._changes.load(seat))), size
        )

    @cached_property
    def _course(self) -> Course:
        return self._context.origin.course_to(self._given.base)
