"""Where newcomers leave their cards and members fetch the connection file. It shares the chain's port.

Anyone may call it, so it gives nothing secret, and a card that waits here has no rights.
"""

import asyncio
import threading
from http import HTTPStatus
from pathlib import Path

from bgfl.chain.connection import Connection
from bgfl.keys.cards import Card
from bgfl.net.server import Answer, Handler, Request, body_of, refusal
from bgfl.protocol.errors import InputError

CONNECTION_PATH, CARD_PATH = "/bgfl/connection", "/bgfl/card"
MOST_WAITING = 200
_LARGEST_CARD = 4096


class LeftCards:
    """In folders beside the connection file. The oldest that waits makes room, and its site leaves it again."""

    def __init__(self, connection_file: Path) -> None:
        cards = connection_file.with_name("cards")
        self._waiting, self._admitted, self._lock = cards / "waiting", cards / "admitted", threading.Lock()

    def waiting(self) -> list[Card]:
        return [Card.load(path) for path in self._oldest_first()]

    def find(self, address: str) -> Card:
        for path in (self._waiting / _file_of(address), self._admitted / _file_of(address)):
            if path.exists():
                return Card.load(path)
        raise InputError(f"{address} has left no card here; `bgfl consortium members` lists those who wait")

    def add(self, card: Card) -> None:
        with self._lock:
            if not (path := self._waiting / _file_of(card.address)).exists() or Card.load(path) != card:
                card.save(path)
                for old in self._oldest_first()[:-MOST_WAITING]:
                    old.unlink(missing_ok=True)

    def keep(self, card: Card) -> None:
        """An admitted one, so that its roles can be changed by its address too."""
        if (path := self._waiting / _file_of(card.address)).exists():
            card.save(self._admitted / path.name)
            path.unlink(missing_ok=True)

    def _oldest_first(self) -> list[Path]:
        return sorted(self._waiting.glob("0x*.json"), key=lambda path: path.stat().st_mtime_ns)


def _file_of(address: str) -> str:
    return f"{address.lower()}.card.json"


class FrontDesk:
    def __init__(self, connection_file: Path, otherwise: Handler) -> None:
        self._file, self._otherwise = connection_file, otherwise
        self._cards = LeftCards(connection_file)

    async def handle(self, request: Request) -> Answer:
        try:
            if request.path == CONNECTION_PATH:
                connection = await asyncio.to_thread(Connection.load, self._file)
                return Answer(HTTPStatus.OK, connection.for_others().to_bytes())
            if request.path == CARD_PATH:
                text = b"".join([part async for part in body_of(request, _LARGEST_CARD)])
                return await asyncio.to_thread(self._take_card, text)
        except InputError:  # its message names the host's files
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the host cannot read its files")
        return await self._otherwise(request)

    def _take_card(self, text: bytes) -> Answer:
        try:
            card = Card.checked(text, "that")
        except InputError as error:
            return refusal(HTTPStatus.UNPROCESSABLE_ENTITY, error)
        place = Connection.load(self._file).swarm.get(card.address)
        if place is None or place.peer != card.peer:
            self._cards.add(card)
        return Answer(HTTPStatus.NO_CONTENT)
