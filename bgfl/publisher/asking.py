"""Putting one question on the chain, and fetching the answers to it."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bgfl.chain.client import Chain
from bgfl.chain.state import Survey
from bgfl.ipfs.kubo import KuboClient
from bgfl.protocol.circles import ONLY_IN_A_SUM
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.statistics import ANSWER_SECONDS, Question

UNREADABLE = "its answer cannot be fetched or read"
_FETCH_SECONDS, _FETCHES_AT_ONCE = 20, 8


@dataclass(frozen=True)
class Asker:
    """It waits so many `seconds` at most for each question."""

    chain: Chain
    kubo: KuboClient
    seconds: float

    def ask(self, question: Question, nodes: Sequence[str]) -> Survey:
        reader, transaction = self.chain.reader, self.chain.ask(question)
        asked = next(
            each for each in reversed(list(reader.refresh().surveys.values())) if each.transaction == transaction
        )
        self.wait(asked, nodes)
        return asked

    def wait(self, asked: Survey, nodes: Sequence[str]) -> None:
        give_up = time.monotonic() + min(self.seconds, ANSWER_SECONDS)
        self.chain.reader.follow_until(lambda: all(n in asked.answers for n in nodes) or time.monotonic() > give_up)

    def answers(self, asked: Survey, nodes: Sequence[str], most_bytes: int) -> dict[str, bytes | str]:
        """What each node sealed, or as text why there is nothing."""

        def opened(node: str) -> bytes | str:
            if (answer := asked.answers.get(node)) is None:
                return "it did not answer in time"
            if answer.refusal not in ("", ONLY_IN_A_SUM):
                return answer.refusal
            try:
                return self.chain.identity.open(bytes(self.kubo.cat(answer.statistics, most_bytes, _FETCH_SECONDS)))
            except ProtocolError, UnavailableError:
                return UNREADABLE

        with ThreadPoolExecutor(_FETCHES_AT_ONCE) as threads:
            return dict(zip(nodes, threads.map(opened, nodes), strict=True))
