"""A task's keys. Each departure begins an epoch, whose key the leaver never gets.

Any seat may hand out an epoch's key, as a bundle on the chain. All of a bundle follows from the secret in it, so a
holder who opens it can tell whether every other holder gets the same. The first such bundle counts. The key also
takes in the task's first, so a bundle that an outsider has forged gives the outsider nothing.
"""

import secrets
import struct
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from bgfl.keys.derivation import derive
from bgfl.keys.identity import Identity
from bgfl.protocol.envelope import TaskKey
from bgfl.protocol.errors import ProtocolError, UnavailableError

_SIZE = 32
_LATER_KEY = struct.Struct(f">I{_SIZE}s")


class Rekeying(NamedTuple):
    """A bundle, and the encryption keys of those who were entitled to the task's key when it was posted."""

    bundle: bytes
    holders: tuple[bytes, ...]


class MissingKeyError(UnavailableError):
    """The key has yet to be handed out, or was not handed to this member."""


class KeyRing:
    """Safe to share between threads. `epochs` is the chain reader's own list, which grows as the task goes on."""

    def __init__(
        self, keys: Mapping[int, TaskKey], epochs: Sequence[Sequence[Rekeying]] = ((),), holder: Identity | None = None
    ) -> None:
        self._keys, self._epochs, self._holder = dict(keys), epochs, holder
        self._tried: dict[int, int] = {}
        self._lock = threading.Lock()

    @classmethod
    def from_bytes(
        cls, data: bytes, epochs: Sequence[Sequence[Rekeying]] = ((),), holder: Identity | None = None
    ) -> Self:
        if len(data) < _SIZE or (len(data) - _SIZE) % _LATER_KEY.size:
            raise ProtocolError("these are not a task's keys")
        later = {epoch: TaskKey(secret) for epoch, secret in _LATER_KEY.iter_unpack(data[_SIZE:])}
        return cls(later | {0: TaskKey(data[:_SIZE])}, epochs, holder)

    def add(self, data: bytes) -> None:
        """For a member that is enrolled again, and is given the keys that it missed."""
        with self._lock:
            self._keys = KeyRing.from_bytes(data)._keys | self._keys

    def to_bytes(self) -> bytes:
        (_, first), *later = sorted(self._opened().items())
        return first.secret + b"".join(_LATER_KEY.pack(epoch, key.secret) for epoch, key in later)

    @property
    def is_current(self) -> bool:
        return len(self._epochs) - 1 in self._opened()

    @property
    def current(self) -> TaskKey:
        return self.since(len(self._epochs) - 1)

    def since(self, epoch: int) -> TaskKey:
        """That epoch's key or, if another departure came before it had one, the next."""
        keys = self._opened()
        if (found := min((each for each in keys if each >= epoch), default=None)) is None:
            raise MissingKeyError("a member has left the task, and no new key has been handed to this one")
        return keys[found]

    def with_id(self, key_id: bytes) -> TaskKey:
        for key in self._opened().values():
            if key.id == key_id:
                return key
        raise MissingKeyError("it is sealed with a key that this member was never given")

    def _opened(self) -> dict[int, TaskKey]:
        with self._lock:
            for epoch in range(max(self._keys) + 1, len(self._epochs)):
                for rekeying in self._epochs[epoch][self._tried.get(epoch, 0) :]:
                    self._tried[epoch] = self._tried.get(epoch, 0) + 1
                    if secret := self._holder and _secret_in(rekeying, epoch, self._holder):
                        key = TaskKey(derive(self._keys[0].secret + secret, "later task key"))
                        self._keys = self._keys | {epoch: key}
                        break
            return self._keys


def new_bundle(epoch: int, holders: Sequence[bytes]) -> bytes:
    return _bundle(secrets.token_bytes(_SIZE), epoch, holders)


def _bundle(secret: bytes, epoch: int, holders: Sequence[bytes]) -> bytes:
    own = X25519PrivateKey.from_private_bytes(derive(secret, f"bundle {epoch}"))
    boxes = (_padded(secret, own.exchange(X25519PublicKey.from_public_bytes(holder))) for holder in holders)
    return own.public_key().public_bytes_raw() + b"".join(boxes)


def _secret_in(rekeying: Rekeying, epoch: int, holder: Identity) -> bytes | None:
    bundle, holders = rekeying
    try:
        start = _SIZE * (1 + holders.index(holder.encryption_key))
        secret = _padded(bundle[start : start + _SIZE], holder.agree(bundle[:_SIZE]))
    except ValueError:
        return None
    return secret if _bundle(secret, epoch, holders) == bundle else None


def _padded(text: bytes, shared: bytes) -> bytes:
    return bytes(one ^ other for one, other in zip(text, derive(shared, "bundle pad"), strict=True))
