import contextlib
import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bgfl.protocol.cid import cid_from_hash, cid_to_hash
from bgfl.protocol.errors import ProtocolError

DIGEST = st.binary(min_size=32, max_size=32)


def test_the_empty_directory_has_its_well_known_cid():
    block = bytes.fromhex("0a020801")
    assert (
        cid_from_hash(hashlib.sha256(block).digest()) == "bafybeiczsscdsbs7ffqz55asqdf3smv6klcw3gofszvwlyarci47bgf354"
    )


@given(DIGEST)
def test_a_hash_reads_back(digest):
    assert cid_to_hash(cid_from_hash(digest)) == digest


@given(DIGEST, st.sampled_from([0, 7, 58, 59]) | st.integers(0, 59), st.text("abciz27A1=/.\n", max_size=2))
def test_a_hash_has_one_spelling(digest, at, change):
    cid = cid_from_hash(digest)
    other = cid[:at] + change + cid[at + 1 :]
    with contextlib.suppress(ProtocolError):
        assert cid_from_hash(cid_to_hash(other)) == other


@given(st.binary(max_size=64).filter(lambda digest: len(digest) != 32))
def test_a_hash_of_another_length_is_refused(digest):
    with pytest.raises(ProtocolError):
        cid_from_hash(digest)
