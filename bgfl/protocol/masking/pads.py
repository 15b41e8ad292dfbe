"""Pads: streams of random integers that two members can both make, so that one adds what the other subtracts."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.ciphers.modes import CTR
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from bgfl.protocol.tensors import Array

KEY_BYTES = 32
LEAST_ORGANISATIONS = 3
"""In any sum that is opened. With two, each would subtract its own term and see the other's."""
BLOCK = 1 << 15
"""Values that are worked on together. They stay in the processor's cache while every pad is added."""

type SignedSeed = tuple[int, bytes]
"""1 for a pad that is added and -1 for one that is subtracted, and its seed."""


def public_key(private: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private).public_key().public_bytes_raw()


def pair_seed(private: bytes, public: bytes, context: bytes) -> bytes:
    """The same at both ends of a pair. `context` names the one sum that it serves."""
    try:
        shared = X25519PrivateKey.from_private_bytes(private).exchange(X25519PublicKey.from_public_bytes(public))
    except ValueError:
        shared = b""  # whoever shows a key of low order gives away a seed that it could have published anyway
    return derived(shared, context)


def sign_of(seat: int, other: int) -> int:
    """With which a seat adds the pad that it shares with another, or its own."""
    return 1 if seat <= other else -1


def derived(secret: bytes, context: bytes) -> bytes:
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=b"bgfl pad " + context).derive(secret)


def add_pads(parts: Iterable[Array], seeds: Iterable[SignedSeed]) -> None:
    """In place, to flat arrays of unsigned integers, which wrap. Each pad runs on from one part into the next."""
    streams = [(np.add if sign > 0 else np.subtract, Stream(seed)) for sign, seed in seeds]
    for part in parts:
        for start in range(0, len(part), BLOCK):
            block = part[start : start + BLOCK]
            for combine, stream in streams:
                combine(block, stream.take(block.nbytes).view(block.dtype), out=block)


class Stream:
    """The random bytes of one seed."""

    def __init__(self, seed: bytes) -> None:
        self._cipher: CipherContext = Cipher(AES(seed), CTR(bytes(16))).encryptor()

    def take(self, count: int) -> Array:
        return np.frombuffer(self._cipher.update(_zeros()[:count]), np.uint8)


@cache
def _zeros() -> memoryview:
    return memoryview(bytes(8 * BLOCK))
