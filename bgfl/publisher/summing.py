"""The statistics of sites that give them only within a masked sum."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from bgfl.chain.state import Survey
from bgfl.data.cells import label_key, name_key
from bgfl.data.summed_statistics import HistogramSum, Opened, StatisticsSum, blank_of
from bgfl.protocol.circles import MOST_SUM_BYTES, Circle, Outline, Sum, SumRequest, could_be_formed, form_circles
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.limits import MAX_SPECIFICATION_BYTES
from bgfl.protocol.pooling import Pool, Voice
from bgfl.protocol.statistics import Question, Statistics
from bgfl.protocol.tensors import Array
from bgfl.publisher.asking import UNREADABLE, Asker

TOO_FEW = (
    "it gives statistics only in a sum over three organisations, and too few others are free to join one. "
    "More sites can offer the dataset, or its operator can set open_updates = true"
)
_SEALING_BYTES, _LOCAL_SECONDS = 64, 2


class Summing:
    """Making one asks for the sums. `refusals` say, by address, why a node is in none."""

    def __init__(self, asker: Asker, question: Question, roll_call: Survey, outlines: Mapping[str, Outline]) -> None:
        self._asker, self._question, self._roll_call = asker, question, roll_call
        self._state = asker.chain.reader.state
        self.opened: dict[Circle, Opened] = {}
        self.earlier: list[Circle] = []
        """Those whose sum is from an earlier survey with the same question."""
        self.refusals = dict.fromkeys(outlines, TOO_FEW)
        circles = self._circles(outlines)
        if ready := [circle for circle in circles if self._is_ready(circle, outlines)]:
            self._blank = _common_blank({node: outlines[node].blank for c in ready for node in c if node in outlines})
            request, asked = self._ask([Sum(circle=circle) for circle in ready])
            for circle in ready:
                self._open(circle, request, asked)
        for circle in (each for each in circles if each not in self.opened):
            if any(self._open(circle, *past) for past in self._past_sums(circle)):
                self.earlier.append(circle)

    def add_histograms(self) -> None:
        fresh = {circle: each for circle, each in self.opened.items() if circle not in self.earlier and any(each.grids)}
        if not fresh:
            return
        _, asked = self._ask([Sum(circle=circle, grids=each.grids) for circle, each in fresh.items()])
        for circle, opened in fresh.items():
            layout = HistogramSum(self._blank, len(circle), opened.grids)
            if not isinstance(total := self._total(asked, circle, layout.lanes), str):
                opened.statistics = layout.read(total, opened.statistics)

    def _circles(self, outlines: Mapping[str, Outline]) -> list[Circle]:
        """A node may name a circle with fellows that have none, since they may have missed its first sum."""
        organisations = {node: each.organisation or node for node, each in list(self._state.members.items())}
        circles, taken = list[Circle](), set[str]()
        for circle, _ in Counter(each.circle for node, each in outlines.items() if node in each.circle).most_common():
            is_denied = any(outlines[node].circle not in (circle, ()) for node in circle if node in outlines)
            if not is_denied and taken.isdisjoint(circle) and could_be_formed(circle, organisations):
                circles.append(circle)
                taken.update(circle)
        free = [node for node, each in outlines.items() if not each.circle and node not in taken]
        return circles + form_circles({node: organisations[node] for node in free})

    def _is_ready(self, circle: Circle, outlines: Mapping[str, Outline]) -> bool:
        if away := [node for node in circle if node not in outlines]:
            self._note_failure(circle, f"{self._state.name_of(away[0])} did not take part")
        return not away

    def _ask(self, sums: list[Sum]) -> tuple[SumRequest, Survey]:
        request = SumRequest(roll_call=self._roll_call.number, blank=self._blank, sums=tuple(sums))
        question = self._question.model_copy(update={"request": self._asker.kubo.add(request.to_bytes())})
        return request, self._asker.ask(question, [node for each in sums for node in each.circle])

    def _open(self, circle: Circle, request: SumRequest, asked: Survey) -> bool:
        layout = StatisticsSum(request.blank, len(circle), asked.question)
        total = self._total(asked, circle, layout.lanes)
        if not isinstance(total, str) and (opened := layout.read(total)):
            self.opened[circle] = opened
            self.refusals = {node: why for node, why in self.refusals.items() if node not in circle}
        elif asked.number > self._roll_call.number:
            self._note_failure(circle, total if isinstance(total, str) else "one of them sent a wrong share")
        return circle in self.opened

    def _total(self, asked: Survey, circle: Circle, lanes: int) -> Array | str:
        total = np.zeros(lanes, np.uint64) if 8 * lanes <= MOST_SUM_BYTES else np.zeros(0, np.uint64)
        for node, share in self._asker.answers(asked, circle, total.nbytes + _SEALING_BYTES).items():
            if isinstance(share, str) or len(share) != 8 * lanes:
                why = share if isinstance(share, str) else UNREADABLE
                return f"{self._state.name_of(node)} gave no share, since {why}"
            total += np.frombuffer(share, "<u8")
        return total

    def _past_sums(self, circle: Circle) -> Iterator[tuple[SumRequest, Survey]]:
        """From the latest. They let a task begin while a site is away."""
        for asked in reversed(list(self._state.surveys.values())[: self._roll_call.number]):
            if asked.publisher == self._roll_call.publisher and all(node in asked.answers for node in circle):
                with suppress(ProtocolError, UnavailableError):
                    question = Question.from_bytes(asked.question)
                    if question.request and question.model_copy(update={"request": None}) == self._question:
                        content = self._asker.kubo.cat(question.request, MAX_SPECIFICATION_BYTES, _LOCAL_SECONDS)
                        if Sum(circle=circle) in (request := SumRequest.from_bytes(content)).sums:
                            yield request, asked

    def _note_failure(self, circle: Circle, cause: str) -> None:
        names = ", ".join(map(self._state.name_of, circle))
        why = (
            f"it gives statistics only in one sum of {names}, and {cause}. Ask again when all can answer. If one has "
            "left for good, the others can delete circles/ in their node's folder, which lets its part be worked out"
        )
        self.refusals |= {node: why for node in circle if node in self.refusals}


def _common_blank(blanks: Mapping[str, Statistics]) -> Statistics:
    blank = blank_of(Pool(name_key, label_key).of([Voice(node, node, 1, each) for node, each in blanks.items()]))
    alike = [each.arrays for each in blanks.values() if each.arrays and blank.arrays]
    pixels = [each for each in alike if blank.arrays and each.shape == blank.arrays.shape and len(each.spreads) == 1]
    return blank.model_copy(update={"arrays": pixels[0]}) if pixels else blank
