"""The parser is held to eth-account, which shares no code with it."""

import contextlib

import pytest
import rlp
from eth_account import Account
from hypothesis import given
from hypothesis import strategies as st

from bgfl.services.sequencer.errors import RefusalError
from bgfl.services.sequencer.transactions import TRANSACTION_LIMIT, parse
from tests.testbed.support import ADMIN

FEES = st.sampled_from(
    [{"gasPrice": 0}, {"gasPrice": 7, "accessList": []}, {"maxFeePerGas": 9, "maxPriorityFeePerGas": 1}]
)
RLP = st.recursive(
    st.binary(max_size=33) | st.sampled_from([b"\x01", b"\x25"]), lambda each: st.lists(each, max_size=12)
)


@given(st.integers(1, 2**255), st.integers(1, 2**48), st.integers(0, 2**64 - 1), st.binary(), FEES)
def test_finds_the_signer_of_each_kind_on_its_own_chain_only(secret, chain_id, nonce, data, fees):
    account = Account.from_key(secret.to_bytes(32))
    signed = account.sign_transaction({"chainId": chain_id, "nonce": nonce, "gas": 21_000, "data": data, **fees})
    found = parse(signed.raw_transaction.to_0x_hex(), chain_id)
    assert (found.sender, found.nonce, found.hash) == (account.address.lower(), nonce, signed.hash.to_0x_hex())
    with pytest.raises(RefusalError, match="not signed for chain"):
        parse(found.raw, chain_id + 1)


@given(st.data())
def test_a_changed_byte_never_passes_as_the_signer(data):
    raw = bytearray.fromhex(ADMIN.sign(5, 3, ADMIN.address, b"data")[2:])
    raw[data.draw(st.integers(0, len(raw) - 1))] ^= data.draw(st.integers(1, 255))
    with contextlib.suppress(RefusalError):
        assert parse(raw.hex(), 5).sender != ADMIN.address


@given(
    st.builds(lambda kind, fields: (kind + rlp.encode(fields)).hex(), st.sampled_from([b"", b"\1", b"\2", b"\3"]), RLP)
    | st.binary().map(bytes.hex)
    | st.text()
    | st.none()
)
def test_anything_else_is_refused_or_has_an_unknown_signer(text):
    with contextlib.suppress(RefusalError):
        assert parse(text, 1).sender != ADMIN.address


def test_refuses_one_that_is_valid_on_every_chain():
    signed = Account.from_key(ADMIN.key.secret).sign_transaction({"nonce": 0, "gas": 21_000, "gasPrice": 0})
    with pytest.raises(RefusalError, match="EIP-155"):
        parse(signed.raw_transaction.hex(), 1)


def test_refuses_one_past_the_limit():
    with pytest.raises(RefusalError, match="at most 262,144 bytes"):
        parse(ADMIN.sign(1, 0, data=bytes(TRANSACTION_LIMIT)), 1)
