"""An invitation: one line that names a consortium's host and pins its certificate. It is no secret."""

import hashlib
import re
import ssl
from typing import Self

from bgfl.chain.connection import Connection
from bgfl.keys.cards import Card
from bgfl.net.routes import Route, read, reason
from bgfl.protocol.errors import InputError, ProtocolError, UnavailableError
from bgfl.protocol.limits import MIB
from bgfl.services.front_desk import CARD_PATH, CONNECTION_PATH

_INVITATION = re.compile(r"bgfl://([A-Za-z0-9.-]+:[0-9]{1,5})/([0-9a-f]{64})")
_SECONDS, _LARGEST_ANSWER = 10, 4 * MIB


def invitation_to(connection: Connection) -> str:
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(connection.certificate or "")).hexdigest()
    return f"bgfl://{connection.rpc.removeprefix('https://')}/{fingerprint}"


class HostClient:
    """A site's calls to the host's front desk."""

    def __init__(self, route: Route) -> None:
        self._route = route

    @classmethod
    def invited_by(cls, invitation: str) -> Self:
        try:
            if found := _INVITATION.fullmatch("".join(invitation.split())):  # mail programs break long lines
                return cls(Route(f"https://{found[1]}", fingerprint=found[2]))
        except ValueError:
            pass
        raise InputError(
            "that is not an invitation, which is bgfl://HOST:PORT/ and 64 hexadecimal digits; is it whole?"
        )

    @classmethod
    def of(cls, connection: Connection) -> Self:
        return cls(Route(connection.rpc, connection.certificate))

    def connection(self) -> Connection:
        """The host has no say in which key or Kubo a site uses."""
        return Connection.from_bytes(self._post(CONNECTION_PATH, b"")).for_others()

    def vouched_connection(self) -> Connection:
        """One that leads back to the address in the invitation."""
        connection = self.connection()
        if connection.rpc != self._route.url or not (connection.certificate and connection.relay):
            raise ProtocolError(f"the host at {self._route.host} gave the connection file of another address")
        return connection

    def leave_card(self, card: Card) -> None:
        self._post(CARD_PATH, card.to_bytes())

    def _post(self, path: str, body: bytes) -> bytes:
        where = f"the consortium's host at {self._route.host}"
        try:
            with self._route.post(path, {}, [body], _SECONDS) as reply:
                answer = bytes(read(reply, _LARGEST_ANSWER))
        except OSError as error:
            if isinstance(error, ssl.SSLCertVerificationError) or "Fingerprints did not match" in str(error):
                raise UnavailableError(
                    f"{where} has another certificate than its invitation pins; ask the founder for the invitation, "
                    "and give it to `bgfl join`"
                ) from None
            raise UnavailableError(f"{where} cannot be reached: {reason(error)}") from None
        if reply.status >= 300:
            raise UnavailableError(
                f"{where} answered HTTP {reply.status}: {answer[:200].decode(errors='replace').strip()}"
            )
        return answer
