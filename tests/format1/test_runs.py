"""Folders that `bgfl run` left under format 1."""

import io
import lzma
import re
import shutil
from hashlib import sha256

import pytest

from bgfl.learning.export import load_export
from bgfl.learning.predict import predict
from bgfl.protocol.trust import CodeTrust
from bgfl.testbed.run_folder import RunFolder
from tests.format1.answers import ANSWERS, NEW_ROWS, STORED, assert_includes, assert_same_predictions
from tests.format1.write_stored import MODEL_FILE, RUNS
from tests.harness import bgfl, bgfl_json

APPROVED = sha256(MODEL_FILE.encode()).hexdigest()


@pytest.mark.parametrize("name", [*RUNS, "refused", "colluded"])
def test_the_audit_checks_and_finds_all_that_it_did(unpack, name):
    report = RunFolder(unpack(name)).audit(CodeTrust(code=(APPROVED,)))
    assert_includes(report.model_dump(mode="json"), ANSWERS[name]["audit"])
    assert report.passed == (name != "colluded")


@pytest.mark.parametrize("name", [name for name in RUNS if name != "model-file"])
def test_the_model_predicts_as_it_did(unpack, name):
    folder, out = unpack(name), io.StringIO()
    predict(folder, NEW_ROWS, out)
    assert_same_predictions(out.getvalue(), ANSWERS[name]["predictions"])
    assert load_export(folder).provenance.cid == ANSWERS[name]["model_cid"]


def test_a_model_with_its_own_file_predicts_as_it_did(unpack):
    predicted = bgfl("predict", unpack("model-file"), NEW_ROWS).stdout
    assert_same_predictions(predicted, ANSWERS["model-file"]["predictions"])


def test_the_command_names_those_who_let_a_poisoned_model_through(unpack):
    finding = bgfl_json("audit", unpack("colluded"), code=4)["finding"]
    assert finding == ANSWERS["colluded"]["audit"]["finding"] and "leader" in finding["signers"].values()


def test_a_file_that_was_damaged_since_is_found(unpack):
    folder = unpack("plain")
    blocks = sorted(folder.glob("ipfs/site-1/blocks/*/*.data"), key=lambda path: path.stat().st_size)
    shutil.copy(blocks[-2], blocks[-1])
    assert "damaged" in RunFolder(folder).audit().finding.fault


def test_nothing_stored_names_a_path_of_the_machine_that_wrote_it():
    for path in STORED.iterdir():
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        assert not re.search(rb"/(tmp|home|root|work)/", content), path
