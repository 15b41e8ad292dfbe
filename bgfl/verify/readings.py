"""Taking the readings that screening asks for, or checking those that a leader recorded."""

from collections.abc import Sequence

from bgfl.protocol.screening.rule import Probe, Reading
from bgfl.verify.faults import FaultError
from bgfl.verify.probes import Prober, agrees

_DOUBT_BAND = 4


class Readings:
    """Measures each probe. Given a record, it answers with the recorded integers, so that verdicts replay exactly."""

    def __init__(self, prober: Prober, recorded: Sequence[Reading] | None, doubts: list[str]) -> None:
        self._prober, self._recorded, self._doubts = prober, recorded, doubts
        self._taken: list[Reading] = []

    def take(self, probe: Probe) -> Reading:
        reading = self._prober.measure(probe)
        if self._recorded is not None:
            reading = self._checked(self._recorded, reading)
        self._taken.append(reading)
        return reading

    def finish(self) -> tuple[Reading, ...]:
        if self._recorded is not None and len(self._recorded) != len(self._taken):
            raise FaultError("the record has losses that screening never asks for")
        return tuple(self._taken)

    def _checked(self, recorded: Sequence[Reading], measured: Reading) -> Reading:
        index = len(self._taken)
        if index >= len(recorded) or len(recorded[index]) != len(measured):
            raise FaultError(f"the record lacks loss {index + 1}, which screening asks for")
        if not agrees(recorded[index], measured):
            # A band between right and wrong keeps a leader from setting honest voters against each other.
            nearer = tuple(
                ours + (theirs - ours) // _DOUBT_BAND for theirs, ours in zip(recorded[index], measured, strict=True)
            )
            if not agrees(nearer, measured):
                raise FaultError(f"recorded loss {index + 1} is not what the updates give")
            self._doubts.append(f"recorded loss {index + 1} is at the edge of the tolerance")
        return recorded[index]
