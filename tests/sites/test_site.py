"""Three sites that each run `bgfl site`, and what their operators do while they run."""

import json
import re
import time
from contextlib import closing

import psutil
import pytest

from bgfl.node.disclosures import PUBLIC
from bgfl.protocol.settings import TaskSettings
from tests.sites.hosted import NAMES, Hosted, eventually, typed

pytestmark = pytest.mark.long

TASK = TaskSettings().changed({"data.target": "kind", "stop.rounds": 2, "model.hidden": [8]})
HELD_BY_A_FILE = """
import os, pathlib, time
from torch.nn.functional import cross_entropy


def loss(outputs, targets):
    while outputs.requires_grad and pathlib.Path(os.environ.get("SITE_FOLDER", "/"), "hold").exists():
        time.sleep(0.05)
    return cross_entropy(outputs, targets, reduction="none")
"""


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    with closing(Hosted(tmp_path_factory.mktemp("sites"))) as consortium:
        consortium.run_three()
        yield consortium


def asked(hosted, name, line, code=0):
    return json.loads(typed(hosted.folder / name, f"{line} --json", code).stdout)


def waits(hosted, number):
    found = asked(hosted, "one", f"status {number}")["waiting"]
    return {each["what"]: [who["name"] for who in each["who"]] for each in found}


def findings(hosted, name, code=0):
    return {each["check"]: (each["result"], each["detail"]) for each in asked(hosted, name, "doctor", code)}


def test_a_task_waits_for_approvals_and_status_names_whom_its_step_waits_for(hosted, tmp_path):
    (tmp_path / "model.py").write_text(HELD_BY_A_FILE)
    nodes, client = [hosted.node_of(name) for name in NAMES], hosted.client("one")
    settings = {"model.file": str(tmp_path / "model.py"), "step.quorum": 1}
    number = client.open(client.draft(TASK.changed(settings)))
    for site in hosted.running.values():
        site.wait_for(f"for `bgfl approve {number}`")
    assert "Nothing was changed" in typed(hosted.folder / "three", f"approve {number}").stderr
    for name in ("one", "two"):
        assert "def loss" in typed(hosted.folder / name, f"approve {number} --yes").stdout
    eventually(lambda: waits(hosted, number) == {"join": ["three"]})

    (hold := hosted.folder / "three" / "hold").touch()
    typed(hosted.folder / "three", f"approve {number} --yes")
    client.group(number)
    eventually(lambda: waits(hosted, number).get("update") == ["three"])
    assert re.search(r"updates for group 1's step +three", typed(hosted.folder / "two", f"status {number}").stdout)
    hold.unlink()
    assert (status := client.wait(number)).state == "finished" and status.nodes == 3
    assert [hosted.node_of(name) for name in NAMES] == nodes

    print(typed(hosted.folder / "two", "disclosures").stdout)
    left = {each["what"]: each for each in asked(hosted, "two", f"disclosures --task {number}")}
    assert left["a masked update"]["times"] == 2 and "an open update" not in left
    assert all(name in left["a masked update"]["readers"] for name in NAMES)
    assert left["scores of versions on its held-out rows"]["readers"] == PUBLIC
    outside = {each["what"] for each in asked(hosted, "two", "disclosures") if each["task"] is None}
    assert outside == {"the names and kinds of its columns", "masked statistics of its columns"}
    assert "the initial weights" in typed(hosted.folder / "one", "disclosures").stdout


def test_a_new_dataset_is_offered_with_no_restart(hosted):
    nodes = [hosted.node_of(name) for name in NAMES]
    for name in NAMES:
        with (hosted.folder / name / "site.toml").open("a") as file:
            file.write('\n[datasets.later]\npath = "rows.csv"\npublishers = ["*"]\n')
        hosted.running[name].wait_for("it offers default, later")
    assert hosted.client("two").stats("later").pooled.rows == 3 * 600
    assert [hosted.node_of(name) for name in NAMES] == nodes


def test_a_site_restarts_whichever_of_its_parts_dies(hosted):
    site = hosted.running["two"]
    (kubo,) = (child for child in psutil.Process(site.pid).children() if child.name() == "ipfs")
    for part in (hosted.node_of("two"), kubo):
        part.kill()
    eventually(lambda: site.output().count("is ready") == 2)
    assert "IPFS has died" in site.output()
    client = hosted.client("one")
    assert (status := client.wait(client.publish(TASK))).state == "finished" and status.nodes == 3


def test_the_doctor_tells_a_sites_own_fault_from_anothers(hosted, monkeypatch):
    print(typed(hosted.folder / "one", "doctor").stdout)
    assert {result for check, (result, _) in findings(hosted, "one").items() if check != "disk"} == {"ok"}
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda now=time.time: now() + 60)
        assert re.match(r"it is (59|6\d) s ahead", findings(hosted, "one", 1)["clock"][1])
    with monkeypatch.context() as patch:
        patch.setattr("bgfl.node.doctor._LEAST_ROOM", 1 << 60)
        patch.setattr("bgfl.node.doctor._AMPLE_ROOM", 1 << 60)
        assert findings(hosted, "one", 1)["disk"][0] == "FAULT"

    hosted.running["three"].stop(grace=30)
    assert findings(hosted, "three", 1)["IPFS"][0] == "FAULT"
    assert [findings(hosted, "one")[f"member {name}"][0] for name in ("two", "three")] == ["ok", "note"]
    hosted.stop_host()
    down = findings(hosted, "one", 1)
    print(typed(hosted.folder / "one", "doctor", 1).stdout, typed(hosted.folder / "three", "doctor", 1).stdout)
    assert down["relay"][0] == down["chain"][0] == "FAULT"
