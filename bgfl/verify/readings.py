"""Taking the readings that screening asks for, or checking those that a leader recorded."""

from collections.abc import Mapping, Sequence

from bgfl.chain.state import Outcome, Task
from bgfl.protocol.screening import format1, rule
from bgfl.protocol.screening.readings import Probe, Reading
from bgfl.protocol.verdicts import Ruling
from bgfl.verify.faults import FaultError
from bgfl.verify.probes import STEADY, Prober, agrees, unsteady_reading

_DOUBT_BAND = 4
"""A band between right and wrong keeps a leader from setting honest voters against each other."""


class Readings:
    """Measures each probe. Given a record, it answers with the recorded integers, so that verdicts replay exactly."""

    def __init__(
        self,
        task: Task,
        prober: Prober,
        recorded: Sequence[Reading] | None,
        sizes: Mapping[int, int],
        doubts: list[str],
    ) -> None:
        self._prober, self._recorded, self._sizes, self._doubts = prober, recorded, sizes, doubts
        self._is_format1 = task.format == 1
        # Looking for tremor doubles a leader's work, so it begins once voters have let a submission expire.
        self._is_wary = recorded is None and any(each.outcome == Outcome.EXPIRED for each in task.submissions)
        self._taken: list[Reading] = []

    def screen(self, weights: Mapping[int, int]) -> dict[int, Ruling]:
        return (
            format1.screen(weights, self._take) if self._is_format1 else rule.screen(weights, self._take, self._sizes)
        )

    def _take(self, probe: Probe) -> Reading:
        reading = self._prober.measure(probe)
        if self._recorded is not None:
            reading = self._checked(self._recorded, probe, reading)
        elif self._is_wary and self._prober.tremor(probe) > STEADY:
            reading = unsteady_reading(probe)
        self._taken.append(reading)
        return reading

    def finish(self) -> tuple[Reading, ...]:
        if self._recorded is not None and len(self._recorded) != len(self._taken):
            raise FaultError("the record has losses that screening never asks for")
        return tuple(self._taken)

    def _checked(self, recorded: Sequence[Reading], probe: Probe, measured: Reading) -> Reading:
        number = len(self._taken) + 1
        if number > len(recorded) or len(theirs := recorded[number - 1]) != len(measured):
            raise FaultError(f"the record lacks loss {number}, which screening asks for")
        if agrees(theirs, measured):
            return theirs
        if not self._is_format1 and self._prober.tremor(probe) > STEADY / _DOUBT_BAND:
            if theirs != unsteady_reading(probe):
                self._doubts.append(f"recorded loss {number} is of a model that no two machines measure alike")
            return theirs
        nearer = tuple(ours + (other - ours) // _DOUBT_BAND for other, ours in zip(theirs, measured, strict=True))
        if not agrees(nearer, measured):
            raise FaultError(f"recorded loss {number} is not what the updates give")
        self._doubts.append(f"recorded loss {number} is at the edge of the tolerance")
        return theirs
