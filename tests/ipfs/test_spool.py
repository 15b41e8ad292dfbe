import psutil

from bgfl.ipfs import spool
from bgfl.protocol.envelope import Codec, Payload


def test_what_exceeds_the_budget_waits_on_disk_and_all_is_let_go(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BUDGET", 2500)
    files, store = psutil.Process().num_fds(), spool.Spool()
    payloads = {f"cid-{number}": Payload.of(Codec.TENSORS, bytes([number]) * 1000) for number in range(5)}
    held = [store.hold(cid, payload) for cid, payload in payloads.items()]
    assert [each.memory for each in held] == [1000, 1000, 0, 0, 0]
    for cid, payload in payloads.items():
        assert store.find(cid).payload == payload
        assert store.find(cid).payload.data == payload.data
    assert store.hold("cid-4", payloads["cid-4"]) is held[4]

    held.clear()
    assert not any(map(store.find, payloads))
    assert psutil.Process().num_fds() <= files
    assert store.hold("cid-4", payloads["cid-4"]).memory == 1000
