"""docs/sites.md, followed word for word by a host and three sites whose firewalls drop every incoming connection."""

import json
import re
import shutil
import time
from pathlib import Path

import pytest

from bgfl.chain.connection import Connection
from bgfl.client.client import Client
from bgfl.keys.keystore import load_identity
from bgfl.protocol.envelope import Codec, Payload
from bgfl.services.gateway import LocalChain
from bgfl.services.kubo import Kubo
from tests.harness import ROOT
from tests.sites.following import SITES, Reader, accuracy, write_rows
from tests.sites.searching import Opener

PASSWORD = "typed at each prompt"
RARE, EXTREME = "prototype-x", 987654321.0
RECORDING = Path(__file__).with_name("recording")
PROBE = """python -S -c "
import socket, time
began = time.monotonic()
socket.create_connection({}, 2)
print(time.monotonic() - began)"
"""


@pytest.fixture
def reader(tmp_path, request):
    reader = Reader(ROOT / "docs" / "sites.md", tmp_path, **getattr(request, "param", {}))
    try:
        reader.environment["BGFL_PASSWORD"] = PASSWORD
        planted = {"beta": (300, 100, RARE, "no"), "gamma": (300, EXTREME, "planer", "yes")}
        for seed, name in enumerate(SITES):
            reader.lan.machines[name].drop_incoming_connections()
            write_rows(reader.homes[name] / "machines.csv", seed, 1500, planted.get(name, ()))
        reader.truth = write_rows(reader.homes["alpha"] / "new.csv", 4)
        yield reader
    finally:
        reader.close()


def reach_a_model(reader):
    for block in reader.blocks:
        reader.follow(block)
    assert reader.commands <= 12
    assert accuracy(reader.homes["alpha"] / "predictions.csv", reader.truth) > 0.9


def search(reader, sent, task_checks):
    """With the sites stopped, it reads their chain and their stores from outside the namespaces."""
    homes = reader.homes
    identities = [load_identity(homes[name] / "key.json", PASSWORD) for name in SITES]
    with LocalChain(homes["host"] / "chain", None) as chain, Kubo(homes["alpha"] / "ipfs", bytes(32)) as kubo:
        local = {"rpc": chain.url, "certificate": None, "swarm": {}}
        connection = Connection.load(homes["alpha"] / "consortium.json").model_copy(update=local)
        client = Client(connection, key=identities[0], ipfs=kubo.url)
        task_checks(task := client.reader.refresh().task(1))
        opener = Opener(store := client.store(task), identities)
    files = [path for home in (sent, *homes.values()) for path in home.rglob("*") if path.is_file()]
    own_rows = {homes[name] / "machines.csv" for name in SITES}
    for path in set(files) - own_rows:
        opener.open(path.read_bytes())
    assert opener.shows_text("POST /tasks/1/talk") and opener.shows_text("eth_sendRawTransaction"), "both were recorded"
    assert len(opener.addressed) >= 3, "the sites' statistics were decrypted"
    opener.open_plain(pooled := (homes["alpha"] / "pooled.json").read_bytes())
    assert b"turret-lathe" in pooled, "and their masks were taken off the sum"
    assert not opener.shows_text(RARE)
    assert not opener.shows_number(EXTREME)
    assert not opener.shows_text(PASSWORD) and not any(opener.shows_text(each.secret.hex()) for each in identities)

    for path in own_rows:  # had the rows been sent, it would have shown
        opener.open(b"0x" + bytes(store.seal(Payload.of(Codec.JSON, path.read_bytes()))).hex().encode())
    assert opener.shows_text(RARE) and opener.shows_number(EXTREME)


def check_all_took_part(task):
    assert task.is_masked and task.label.scored_by == "sites"
    assert len(task.seats) == 3 and not any(seat.away for seat in task.seats.values())
    assert all(each.outcome.name == "ACCEPTED" for each in task.submissions)


def test_three_closed_sites_reach_a_model_and_no_row_leaves_any(reader, tmp_path):
    (sent := tmp_path / "sent").mkdir()
    reader.environment |= {"PYTHONPATH": f"{ROOT}:{RECORDING}", "SENT_FOLDER": str(sent)}
    reach_a_model(reader)
    reader.ask("alpha", "bgfl stats machines --target failure --json > pooled.json")
    assert "timed out" in reader.ask("host", PROBE.format((reader.addresses["beta"], 4001)), 1)
    reader.stop_all()
    search(reader, sent, check_all_took_part)


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("reader", [{"far": SITES, "delay": 0.05, "loss": 0.01}], indirect=True)
def test_nobody_is_taken_for_dead_on_slow_lines_that_lose_packets(reader):
    reach_a_model(reader)
    assert json.loads(reader.ask("beta", "bgfl status 1 --json"))["aggregation"] == "masked"
    assert float(reader.ask("beta", PROBE.format((reader.addresses["host"], 8545)))) >= 0.1
    for credit in json.loads(reader.ask("beta", "bgfl credits 1 --json")):
        assert credit["verdicts"] and "absent" not in credit["verdicts"]
    assert not any(re.search("complaining|has died", each.output()) for each in reader.left_running.values())
    assert "FAULT" not in reader.ask("gamma", "bgfl doctor")
    reader.ask("gamma", "bgfl audit 1")


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("keeper", ["host", "beta"], ids=["the founder's key", "a member's key"])
def test_a_task_finishes_after_the_founders_folder_is_deleted_and_restored_from_a_members_copy(reader, keeper):
    *joining, training = reader.blocks
    for block in (*joining, training.partition("bgfl publish")[0]):
        reader.follow(block)
    reader.ask("alpha", "bgfl publish task.toml --set stop.rounds=12")
    home, invitation = reader.homes["host"], reader.pasted["INVITATION"]
    key = (reader.homes[keeper] / ("admin.json" if keeper == "host" else "key.json")).read_bytes()

    def status():
        return json.loads(reader.ask("beta", "bgfl status 1 --json"))

    shutil.rmtree(home)
    reader.left_running["beta", "site"].wait_for("the host cannot read its files")
    before = status()
    time.sleep(2)  # members ask for the last blocks each second
    reader.left_running.pop(("host", "consortium host")).stop(grace=0)
    assert before["state"] == "running" and before["versions"] > 0

    shutil.copytree(reader.homes["beta"] / "copy", home / "copy")
    (home / "kept.json").write_bytes(key)
    reader.leave_running(["host"], "bgfl consortium host 192.0.2.10 --restore copy --key kept.json")
    assert (reader.pasted["INVITATION"] == invitation) == (keeper == "host")
    if keeper != "host":
        reader.follow("# On every site\nbgfl join INVITATION")
    reader.ask("alpha", "bgfl publish --resume 1 --wait")
    after = status()
    assert after["state"] == "finished" and after["round"] >= 12 and after["versions"] > before["versions"]
    reader.ask("gamma", "bgfl audit 1")
