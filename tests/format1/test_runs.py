"""Folders that `bgfl run` left under format 1."""

import json
import lzma
import re
import shutil
from hashlib import sha256

import pytest

from tests.format1.answers import ANSWERS, STORED, assert_includes, assert_predicts, said
from tests.format1.write_stored import MODEL_FILE, RUNS
from tests.harness import bgfl_json

APPROVED = sha256(MODEL_FILE.encode()).hexdigest()


@pytest.mark.parametrize("name", [*RUNS, "refused", "colluded"])
def test_the_audit_checks_and_finds_all_that_it_did(unpack, name):
    report = json.loads(said("audit", unpack(name), "--approve", APPROVED, "--json"))
    assert_includes(report, ANSWERS[name]["audit"])
    assert report["passed"] == (name != "colluded")


@pytest.mark.parametrize("name", RUNS)
def test_the_model_predicts_as_it_did(unpack, name):
    assert_predicts(unpack(name), ANSWERS[name]["predictions"], "--approve", APPROVED)


def test_the_command_names_those_who_let_a_poisoned_model_through(unpack):
    finding = bgfl_json("audit", unpack("colluded"), code=4)["finding"]
    assert finding == ANSWERS["colluded"]["audit"]["finding"] and "leader" in finding["signers"].values()


def test_a_file_that_was_damaged_since_is_found(unpack):
    folder = unpack("plain")
    blocks = sorted(folder.glob("ipfs/site-1/blocks/*/*.data"), key=lambda path: path.stat().st_size)
    shutil.copy(blocks[-2], blocks[-1])
    assert "damaged" in json.loads(said("audit", folder, "--json"))["finding"]["fault"]


def test_nothing_stored_names_a_path_of_the_machine_that_wrote_it():
    for path in STORED.iterdir():
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        assert not re.search(rb"/(tmp|home|root|work)/", content), path
