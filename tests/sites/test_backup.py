"""`bgfl consortium backup` and `restore`, and a testbed that has lost its journal."""

import shutil
from pathlib import Path

import pytest

from bgfl.chain.connection import Connection
from bgfl.chain.rpc import Rpc
from bgfl.protocol.errors import InputError, ProtocolError
from bgfl.services import journal_copies
from bgfl.services.gateway import LocalChain
from bgfl.services.sequencer import journal
from bgfl.services.supervising import Supervisor
from bgfl.testbed.standing.founding import start_chain
from bgfl.testbed.standing.home import Home
from bgfl.testbed.standing.keys import Secrets
from bgfl.testbed.standing.plan import CHAIN, StandingPlan


def test_a_task_goes_on_after_its_chain_is_deleted_and_restored_from_a_copy(trial, cli, tmp_path):
    chain, copy, rpc = trial.network.chain, tmp_path / "copy", Rpc(trial.network.connection.rpc)
    trial.network.connection.save(tmp_path / "member.json")
    cli(f"consortium backup {copy} --consortium member.json")
    task = trial.launch(2, {"stop.rounds": 15})
    trial.wait(lambda: task.head.number >= 1)
    for node in trial.nodes:
        node.stop()
    assert not task.is_over
    chain.start()  # whatever was on its way is now in a block, or never will be
    cli(f"consortium backup {copy} --consortium member.json")
    head = rpc.block("latest")
    with pytest.raises(InputError, match="already holds a chain"):
        cli(f"consortium restore {copy} --folder {chain.folder}")

    chain.stop()
    shutil.rmtree(chain.folder)
    assert f"block {int(head['number'], 16)}." in cli(f"consortium restore {copy} --folder {chain.folder}")
    chain.start()
    assert rpc.block("latest") == head
    for node in trial.nodes:
        node.start()
    trial.finish()
    assert task.head.number >= 15 and trial.audit().passed


def test_a_copy_is_spoilt_by_nothing_and_spoils_nothing(cli, newcomer, tmp_path, monkeypatch):
    copy, real = tmp_path / "copy", tmp_path / "chain" / "journal"

    def admit(name):
        newcomer(name)
        cli(f"consortium admit {name}.card.json --role node --key admin.json")

    def refused(cause, name="copy"):
        before = Path(name).read_bytes()
        with pytest.raises((InputError, ProtocolError), match=cause):
            cli(f"consortium backup {name}")
        assert Path(name).read_bytes() == before

    with LocalChain(real.parent, newcomer("admin").address) as chain:
        cli(f"consortium deploy --rpc {chain.url} --key admin.json")
        early = real.read_bytes()
        refused("is not a copy", "admin.json")
        with journal_copies.open_copy(copy, Connection.load(tmp_path / "consortium.json")) as followed:
            steps = [lambda: None, lambda: admit("one"), chain.stop, chain.start, lambda: admit("two")]
            with monkeypatch.context() as patch, pytest.raises(IndexError):
                patch.setattr(journal_copies, "time", type("Time", (), {"sleep": lambda _: steps.pop(0)()}))
                followed.follow()
        assert copy.read_bytes() == real.read_bytes() != early

        admit("three")
        emptied = journal.encode(journal.decode(real.read_bytes().splitlines(keepends=True)[-1]) | {"sent": []})
        with monkeypatch.context() as patch:
            served = journal_copies._served
            patch.setattr(journal_copies, "_served", lambda rpc, offset: emptied if offset else served(rpc, 0))
            refused("do not give its blocks")

        chain.stop()
        real.write_bytes(early)
        chain.start()
        refused("lost some of its past")
        admit("other"), admit("another"), admit("a-third")
        refused("its past has changed")

    whole = copy.read_bytes()
    for content, cause in {b"": "does not begin", whole.replace(b"0x", b"0X", 2): "begin|damaged"}.items():
        copy.write_bytes(content)
        with pytest.raises((InputError, ProtocolError), match=cause):
            cli("consortium restore copy --folder new")
        assert not (tmp_path / "new").exists()
    copy.write_bytes(whole + emptied[:20])
    cli("consortium restore copy --folder new")
    assert (tmp_path / "new" / "journal").read_bytes() == whole


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["missing", "empty"])
def test_a_testbed_never_founds_a_second_chain(cli, tmp_path, lose):
    home, plan = Home(tmp_path / "home"), StandingPlan(sites=1, nodes_per_site=2).on_free_ports(0)
    with home.claimed():
        home.keep(plan)
    folder = home.root / CHAIN
    with Supervisor() as supervisor:
        start_chain(supervisor, plan, folder, Secrets.of(folder)).connection.save(home.path / "consortium.json")
    lose(folder / "chain" / "journal")

    def files():
        return {path: path.read_bytes() for path in home.path.rglob("*") if path.is_file() and path.suffix != ".lock"}

    before = files()
    with pytest.raises(InputError, match="journal is missing or empty"):
        cli("up --port 0")
    with Supervisor() as supervisor, pytest.raises(InputError, match="journal is missing or empty"):
        start_chain(supervisor, plan, folder, Secrets.of(folder))  # as a container does
    assert files() == before
