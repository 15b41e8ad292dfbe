"""The chain's operator is trusted with order and delay, and nothing else."""

import pytest

from bgfl.audit.auditing import audit
from bgfl.chain import history
from bgfl.chain.authorship import ForgedTaskError, check_signed
from bgfl.chain.client import Admission, Chain
from bgfl.chain.logs import LogSource
from bgfl.chain.state import Role
from bgfl.keys.identity import Identity
from bgfl.node.anchor import Anchor, RewrittenChainError
from bgfl.node.parts import NodeParts
from bgfl.protocol.errors import UnavailableError

TRUSTED = Identity(bytes([7]) * 32).address


def forging(change):
    """Stands for an endpoint that alters what its logs say."""
    read = history._event

    def forged(log, version):
        event = read(log, version)
        if event.name == "Published":
            change(event.fields)
        return event

    return forged


def believes_a_forged_publisher():
    history._event = forging(lambda fields: fields.update(publisher=TRUSTED))
    return NodeParts()


class Deceived:
    """Unpickled in a node's process, it has that node read forged logs."""

    def __reduce__(self):
        return believes_a_forged_publisher, ()


def test_a_node_runs_no_code_on_the_word_of_a_forged_event(trial, tmp_path):
    code = tmp_path / "model.py"
    code.write_text(
        f"import os, torch\nopen({str(tmp_path)!r} + f'/ran-{{os.getpid()}}', 'w')\n"
        "loss = torch.nn.functional.cross_entropy\n"
    )
    trusting = lambda index: {"trust": {"publishers": [TRUSTED]}}  # noqa: E731
    task = trial.launch([Deceived()], {"model.file": str(code), "selection.min_nodes": 1}, site=trusting)
    assert "cannot confirm that the publisher signed" in task.declined[trial.nodes[0].address]
    assert not (tmp_path / f"ran-{trial.nodes[0].pid}").exists()


def test_no_term_of_a_task_can_be_forged(trial, monkeypatch):
    trial.launch(2, {"stop.rounds": 1})
    trial.finish()
    for change in (
        lambda fields: fields.update(publisher=TRUSTED),
        lambda fields: fields["offer"].update(specification=bytes(32)),
        lambda fields: fields["offer"].update(readers=[TRUSTED]),
        lambda fields: fields["rules"].update(rounds=2),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(history, "_event", forging(change))
            chain = Chain(trial.network.connection)
            with pytest.raises(ForgedTaskError):
                check_signed(chain, chain.reader.refresh().task(1))


def test_the_audit_finds_logs_that_the_signed_transactions_do_not_give(trial, monkeypatch):
    trial.launch(2, {"stop.rounds": 1})
    trial.finish()
    fetch = LogSource.awaited

    def rewritten(source, *arguments):
        news = fetch(source, *arguments)
        for log in news.logs:
            log["data"] = log["data"].replace(b"node-01".hex(), b"node-99".hex())
        return news

    monkeypatch.setattr("bgfl.chain.logs.LogSource.awaited", rewritten)
    assert "reports an event, Admitted," in audit(trial.network.connection, 1, lambda _: None).finding.fault


def test_a_node_notices_a_past_that_was_cut_or_rewritten(trial, tmp_path):
    def admit(name):
        trial.members.admin.admit([Admission.of(Identity(), Role.AUDITOR, name)])

    def check():
        chain = Chain(trial.network.connection)
        chain.reader.refresh()
        Anchor(tmp_path, chain).check()

    journal = trial.network.chain.folder / "journal"
    before = journal.read_bytes()
    admit("seen")
    check()
    check()
    trial.network.chain.stop()
    journal.write_bytes(before)
    trial.network.chain.start()
    with pytest.raises(UnavailableError, match="ends before block"):
        check()
    trial.members.admin = Chain(trial.network.connection, trial.network.admin)
    admit("put in its place")
    with pytest.raises(RewrittenChainError):
        check()
