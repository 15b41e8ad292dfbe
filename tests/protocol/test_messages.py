import json

import pytest

from bgfl.keys.identity import Identity
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.messages import Scope, Signed, SignedHeader, SignedOrder, StepId, UpdateHeader, WorkOrder

MEMBER, SCOPE = Identity(bytes([1]) * 32), Scope(chain=1, contract="0x1", task=1)
FIELDS = {"scope": SCOPE, "seat": 1, "place": StepId(group=1, turn=1, step=0, base=0), "digest": "0" * 64}
SIGNED = SignedHeader.by(MEMBER, UpdateHeader(**FIELDS, codec=1))


def test_a_secret_gives_the_address_that_every_wallet_gives():
    assert Identity((1).to_bytes(32)).address == "0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf"


def test_a_signature_outlasts_a_new_name_and_a_new_field():
    class Renamed(UpdateHeader):
        added: int = 7

    read = Signed[Renamed].from_bytes(SIGNED.to_bytes())
    read.check(SCOPE, MEMBER.address)
    assert read.message.added == 7 and read.to_bytes() == SIGNED.to_bytes()


def test_what_is_read_is_what_was_signed_whatever_comes_beside_it():
    sent = json.loads(SIGNED.to_bytes()) | {"message": json.loads(SIGNED.text) | {"seat": 2}}
    assert SignedHeader.from_bytes(json.dumps(sent).encode()).message.seat == 1


def test_a_signature_serves_neither_another_text_nor_another_kind_of_message():
    altered = {"text": SIGNED.text.replace('"seat":1', '"seat":2'), "signature": SIGNED.signature}
    text = WorkOrder(**FIELDS).to_bytes()
    for forged in (SignedHeader(**altered), SignedOrder(text=text, signature=MEMBER.sign("Stamp", text))):
        with pytest.raises(ProtocolError, match="is not signed by"):
            forged.check(SCOPE, MEMBER.address)


@pytest.mark.parametrize("sent", [{"text": "{", "signature": ""}, {"text": "[]", "signature": ""}, {"text": 1}, []])
def test_a_malformed_message_is_refused(sent):
    with pytest.raises(ProtocolError, match="malformed"):
        SignedHeader.from_bytes(json.dumps(sent).encode())
