"""The leader's side of a masked exchange: it puts each prompt to its members, and waits for their answers."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from bgfl.chain.condition import SelectiveCondition
from bgfl.ipfs.spool import Held
from bgfl.leader.session import NotLeaderError, TaskSession
from bgfl.local.buffers import Data
from bgfl.protocol.envelope import Codec, Payload
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.masking.messages import Prompt, Reply, SignedAnswer

_RECHECK_SECONDS = 0.1


@dataclass
class _Asking:
    digest: str
    sealed: Data
    seats: frozenset[int]
    last_news: float
    replies: dict[int, Reply] = field(default_factory=dict)

    def waits_for(self, seat: int) -> bool:
        return seat in self.seats and seat not in self.replies


class Prompter:
    """Safe to share between threads. `is_alive` tells whether a member has been in touch lately."""

    def __init__(self, session: TaskSession, changed: SelectiveCondition, is_alive: Callable[[int], bool]) -> None:
        self._session, self._changed, self._is_alive = session, changed, is_alive
        self._asking: _Asking | None = None
        self._held: list[Held] = []

    def ask(self, prompt: Prompt, seats: Collection[int]) -> Sequence[Reply]:
        """It waits for those who are alive, for as long after the last answer as one upload may take."""
        session, turn = self._session, self._session.task.turns[prompt.group, prompt.turn]
        session.wait_for_key()
        payload = Payload.of(Codec.JSON, prompt.to_bytes())
        asking = _Asking(payload.digest, session.context.store.seal(payload), frozenset(seats), time.monotonic())
        patience = max(session.context.store.timeout, session.context.settings.step.silence)
        with self._changed:
            self._asking = asking
            self._changed.notify_all()
            while self.awaited() and time.monotonic() < asking.last_news + patience and session.turn is turn:
                self._changed.wait_for(lambda: len(asking.replies) == len(asking.seats), _RECHECK_SECONDS)
            self._asking = None
            if session.turn is not turn or not session.is_active:
                raise NotLeaderError("the turn ended before its sums were opened")
            return [asking.replies[seat] for seat in sorted(asking.replies)]

    def awaited(self) -> frozenset[int]:
        asking = self._asking
        return frozenset(filter(self._is_alive, filter(asking.waits_for, asking.seats)) if asking else ())

    def owed_to(self, seat: int) -> Data | None:
        """The sealed prompt."""
        return asking.sealed if (asking := self._asking) and asking.waits_for(seat) else None

    def check(self, signed: SignedAnswer) -> None:
        """Whether the answer, and what comes with it, is worth reading."""
        answer, asking = signed.message, self._asking
        if asking is None or asking.digest != answer.prompt or not asking.waits_for(answer.seat):
            raise ProtocolError("the answer comes too late")
        if signed.text != answer.model_dump_json():
            raise ProtocolError("the answer is padded")
        signed.check(self._session.context.scope, self._session.task.seats[answer.seat].account)

    def receive(self, signed: SignedAnswer, envelope: Data | None) -> None:
        context, cid, held = self._session.context, None, []
        if envelope is not None:
            payload = context.store.unseal(envelope)
            found = payload.codec, payload.digest, len(payload.data)
            if found != (Codec.MASKED, signed.message.digest, context.ring.size):
                raise ProtocolError("the masked update is not the one that was signed, or does not fit the model")
            cid = context.store.put_sealed(envelope)
            held.append(context.store.spool.hold(cid, payload))
        with self._changed:
            if (asking := self._asking) and asking.digest == signed.message.prompt:
                asking.replies[signed.message.seat], asking.last_news = (
                    Reply(answer=signed, upload=cid),
                    time.monotonic(),
                )
                self._held += held
                self._changed.notify_all()

    def release(self) -> None:
        self._held = []
