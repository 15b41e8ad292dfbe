"""The bundled chain: Anvil behind a gateway that journals every transaction and keeps outsiders out."""

import json
import logging
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.services import hosts, tools
from bgfl.services.processes import Child, Service
from bgfl.services.sequencer.journal import require_entries

_REPLAY_SECONDS = 3600
_log = logging.getLogger(__name__)


class LocalChain(Service):
    """Runs the chain kept in `folder`, or a new one on which only `admin` has funds (None opens only an existing one).

    Each transaction is mined at once, or every `block_time` seconds. A port of 0 takes a free one, which later starts
    keep. Beyond loopback it serves TLS unless `private_network` is set: with `tls_file` (PEM: key and certificate) if
    given, or else self-signed for this machine and `names`, in which case clients trust the file `certificate`.
    With a `connection_file`, its port is also the consortium's front desk.
    """

    def __init__(
        self,
        folder: Path,
        admin: str | None,
        host: str = "127.0.0.1",
        port: int = 0,
        block_time: float | None = None,
        *,
        private_network: bool = False,
        tls_file: Path | None = None,
        names: Sequence[str] = (),
        connection_file: Path | None = None,
    ) -> None:
        if admin is not None and not re.fullmatch(r"0x[0-9a-fA-F]{40}", admin):
            raise InputError("the chain's administrator must be an address: 0x and 40 hexadecimal digits")
        if block_time is not None and not block_time > 0:
            raise InputError(f"the block time must be more than 0 seconds, not {block_time}")
        if not 0 <= port <= 65535:
            raise InputError(f"the chain's port must be from 0 to 65535, not {port}")
        self.folder = folder.absolute()
        self.port = port
        self.chain_id = 0
        self._admin, self._connection_file = admin, connection_file
        self._host = host
        self._block_time = block_time
        self._names = [hosts.local_name(host), *names]
        needs_own_certificate = not (tls_file or private_network or hosts.resolve(host).is_loopback)
        self.certificate = self.folder / "certificate.pem" if needs_own_certificate else None
        self._tls_file = self.folder / "tls-secret.pem" if needs_own_certificate else tls_file

    @property
    def url(self) -> str:
        return f"{'https' if self._tls_file else 'http'}://{self._names[0]}:{self.port}"

    def _launch(self) -> Child:
        if self._admin is None or self.chain_id or (self.folder / "snapshot").exists():
            require_entries(self.folder / "journal")
        settings = {
            "folder": self.folder,
            "anvil": tools.find("anvil"),
            "admin": self._admin,
            "host": self._host,
            "port": self.port,
            "block_time": self._block_time,
            "certificate": self._tls_file,
            "connection_file": self._connection_file,
        }
        command = [sys.executable, "-P", "-m", "bgfl.services.sequencer", json.dumps(settings, default=str)]
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.certificate and self._tls_file and not self._tls_file.exists():
                from bgfl.services.certificates import make_self_signed

                make_self_signed(self._tls_file, self.certificate, self._names)
            child = Child("the chain", command, self.folder / "gateway.log")
        except OSError as error:
            raise UnavailableError(f"cannot keep a chain in {self.folder}: {error.strerror}") from error
        ready = child.wait_for(r"Chain (\d+) is at block \d+, on port (\d+)\.", _REPLAY_SECONDS)
        self.chain_id, self.port = int(ready[1]), int(ready[2])
        for warning in re.findall(r"(?m)^WARNING: (.*)", child.output()):
            _log.warning("%s", warning)
        return child
