import pytest
from hypothesis import given
from hypothesis import strategies as st

from bgfl.protocol.envelope import OVERHEAD, Codec, Payload, TaskKey, seal, unseal
from bgfl.protocol.errors import ProtocolError

KEY, OTHER_KEY = TaskKey(bytes(32)), TaskKey(bytes(range(32)))
payloads = st.builds(Payload.of, st.sampled_from(Codec), st.binary(max_size=200))


@given(payloads, st.sampled_from([KEY, None]))
def test_sealing_is_deterministic_and_opens_again(payload, key):
    assert seal(payload, key) == seal(payload, key)
    opened = unseal(seal(payload, key), key)
    assert (opened, opened.data) == (payload, payload.data)


def test_a_sealed_payload_is_unreadable_and_opens_with_its_own_key_alone():
    payload = Payload.of(Codec.JSON, b"the weights of a model")
    envelope = seal(payload, KEY)
    assert b"weights" not in bytes(envelope) and len(envelope) == len(payload.data) + OVERHEAD
    for sealed, key in ((envelope, OTHER_KEY), (envelope, None), (seal(payload, None), KEY)):
        with pytest.raises(ProtocolError, match="another key"):
            unseal(sealed, key)


def test_no_two_envelopes_share_a_key_stream():
    texts = [(Codec.JSON, bytes(64)), (Codec.TENSORS, bytes(64)), (Codec.JSON, bytes(65))]
    starts = {bytes(seal(Payload.of(*text), key)[OVERHEAD:][:32]) for text in texts for key in (KEY, OTHER_KEY)}
    assert len(starts) == 6


@given(payloads, st.data())
def test_any_changed_bit_or_lost_tail_is_refused(payload, data):
    envelope = bytearray(seal(payload, KEY))
    at = data.draw(st.integers(0, len(envelope) - 1))
    with pytest.raises(ProtocolError):
        unseal(bytes(envelope[:at]), KEY)
    envelope[at] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(ProtocolError):
        unseal(bytes(envelope), KEY)


@pytest.mark.parametrize(
    ("at", "fault"), [(0, "not a BGFL envelope"), (4, "has format 9"), (5, "unknown codec, 9"), (-1, "its tag")]
)
def test_each_fault_of_an_open_envelope_is_named(at, fault):
    envelope = bytearray(seal(Payload.of(Codec.JSON, b"{}"), None))
    envelope[at] = 9
    with pytest.raises(ProtocolError, match=fault):
        unseal(bytes(envelope), None)
