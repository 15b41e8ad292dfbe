"""What a node's endpoint and a task's files give to those who have no part in the task."""

import itertools
import socket
from functools import partial
from urllib.parse import urlsplit

import pytest
import urllib3

from bgfl.chain.client import Admission, Chain
from bgfl.chain.state import Role
from bgfl.ipfs.store import fetch_specification
from bgfl.keys.identity import Identity
from bgfl.node.links import NONCE, TICKET
from bgfl.node.parts import NodeParts
from bgfl.protocol.envelope import TaskKey, unseal
from bgfl.protocol.errors import BgflError, ProtocolError
from bgfl.protocol.messages import SignedTicket, Ticket
from tests.patience import PATIENCE
from tests.system.test_task_life import PATIENT, Gated

HUGE = 10**12


def test_an_endpoint_refuses_bad_messages_before_it_reads_their_bodies(trial, tmp_path):
    held = NodeParts(trainer=partial(Gated, gate=tmp_path / "never"))
    task = trial.launch([held] * 3, PATIENT, site=lambda index: {"compute": 12 - index})
    member, scope, counters = trial.nodes[2], trial.network.connection.scope(task.number), itertools.count(2**70)
    url = f"{trial.chain.reader.state.members[trial.nodes[0].address].endpoint}/tasks/{task.number}"
    member.stop()

    def ticket(identity=member.identity, **changes):
        fields = {"scope": scope, "seat": 3, "action": "update", "nonce": nonce, "counter": next(counters), "size": 9}
        return SignedTicket.by(identity, Ticket(**fields | changes)).model_dump_json()

    def ping(header):
        return urllib3.request("POST", f"{url}/ping", headers={TICKET: header}, retries=False)

    def status_without_a_body(header):
        """The request promises a terabyte and sends none of it, so an answer shows that none was awaited."""
        parts = urlsplit(url)
        with socket.create_connection((parts.hostname, parts.port), timeout=PATIENCE) as line:
            head = (
                f"POST {parts.path}/update HTTP/1.1\r\nHost: x\r\nContent-Length: {HUGE}\r\n{TICKET}: {header}\r\n\r\n"
            )
            line.sendall(head.encode())
            return int(line.recv(4096).split()[1])

    nonce = ""
    trial.wait(lambda: ping(ticket(action="ping")).status == 401)
    nonce = ping(ticket(action="ping")).headers[NONCE]
    used = ticket(action="ping")
    assert [ping(used).status, ping(used).status] == [204, 401]
    assert status_without_a_body("unsigned") == 403
    assert status_without_a_body(ticket(Identity())) == 403
    assert status_without_a_body(ticket(scope=trial.network.connection.scope(task.number + 1))) == 403
    assert status_without_a_body(ticket(action="ping")) == 403
    assert status_without_a_body(ticket(counter=1)) == 401
    assert status_without_a_body(ticket(size=HUGE)) == 413
    assert status_without_a_body(ticket()) == 422

    trial.members.admin.revoke(member.address)
    trial.wait(lambda: not task.seats[3].group)
    assert ping(ticket(action="ping")).status == 403
    with pytest.raises(BgflError, match=r"not (an )?admitted|not a member"):
        Chain(trial.network.connection, member.identity).announce("http://127.0.0.1:1")


def test_only_the_selected_nodes_the_publisher_and_a_named_auditor_can_read_a_task(trial):
    auditor = Identity()
    trial.members.admin.admit([Admission.of(auditor, Role.AUDITOR, "auditor")])
    settings = {"selection.max_nodes": 2, "auditors": [auditor.address], "stop.rounds": 1}
    trial.launch(3, settings, site=lambda index: {"compute": 12 - 4 * index})
    task, kubo, outsider = trial.finish(), trial.members.kubo, trial.nodes[2].identity

    sealed = task.sealed_keys | {
        a: bytes.fromhex(k) for a, k in fetch_specification(kubo, task.specification).keys.items()
    }
    holders = [auditor, trial.chain.identity, trial.nodes[0].identity, trial.nodes[1].identity]
    assert [holder.open_key(sealed[holder.address]) for holder in holders] == [trial.key] * len(sealed)
    for key in sealed.values():
        with pytest.raises(ProtocolError, match="was not sealed to"):
            outsider.open_key(key)

    (submission,) = task.submissions
    updates = [entry.update.cid for entry in trial.store().record(submission.record).entries]
    models = [version.model.cid for version in task.versions]
    for cid in (task.validation, submission.record, submission.change, *updates, *models):
        envelope = bytes(kubo.cat(cid, 1 << 20, 5))
        contents = unseal(envelope, trial.key).data
        assert not any(contents[at : at + 16] in envelope for at in range(0, len(contents) - 16, 16))
        for key in (None, TaskKey.generate()):
            with pytest.raises(ProtocolError, match="another key"):
                unseal(envelope, key)

    logs = trial.logs() + (trial.network.chain.folder / "gateway.log").read_text()
    assert "joined" in logs
    assert not any(secret.hex() in logs for secret in (trial.key.secret, *(holder.secret for holder in holders)))


def test_a_node_keeps_its_data_from_other_publishers_and_runs_no_unapproved_code(trial, tmp_path):
    mark, code = tmp_path / "ran", tmp_path / "model.py"
    code.write_text(
        "import os, torch\n"
        f"open({str(mark)!r} + f'-{{os.getpid()}}', 'w').close()\n"
        "def build_model(input_shape, outputs):\n"
        "    return torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 3))\n"
    )
    closed = {"default": {"path": tmp_path / "private.csv", "publishers": [Identity().address]}}
    sites = [{}, {}, {"trust": {}}, {"datasets": closed}]
    trial.launch(4, {"model.file": str(code), "model.hidden": []}, site=sites.__getitem__)
    task = trial.finish()
    assert "has not been approved" in task.declined[trial.nodes[2].address]
    assert "not opened the dataset" in task.declined[trial.nodes[3].address]
    assert [(tmp_path / f"ran-{node.pid}").exists() for node in trial.nodes] == [True, True, False, False]

    for version in task.versions[1:]:
        weights = trial.model(version.number)
        assert (weights["1.running_var"] > 0).all() and weights["1.running_var"].dtype == "float32"
        assert weights["1.num_batches_tracked"] > 0 and weights["1.num_batches_tracked"].dtype == "int64"
    assert task.best and trial.audit().passed
