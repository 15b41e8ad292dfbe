"""`bgfl audit DIR` vouches for the whole folder, and changes nothing in it."""

import hashlib
import json
import shutil

import pytest
import safetensors.numpy

from bgfl.audit.run_folder import RunFolder
from bgfl.data.sources import source_from_arrays
from bgfl.protocol.settings import TaskSettings
from bgfl.services.sequencer import journal
from bgfl.testbed.dividing import divide
from bgfl.testbed.run.running import Scenario, run
from tests.harness import SMALL, blobs


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "out"
    run(Scenario(divide(TaskSettings().changed(SMALL), source_from_arrays(*blobs()), None, None, "iid", 2)), folder)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def negate_weights(folder):
    path = folder / "model.safetensors"
    safetensors.numpy.save_file({name: -each for name, each in safetensors.numpy.load_file(path).items()}, path)
    edit_json(
        folder / "model.json", lambda each: each.update(weights_sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    )


def swap_classes(folder):
    edit_json(folder / "model.json", lambda each: each["blueprint"]["data_schema"]["classes"].reverse())


def claim_masks(folder):
    edit_json(folder / "model.json", lambda each: each["provenance"].update(aggregation="masked"))


def swap_described_classes(folder):
    path = folder / "preprocessing.json"
    path.write_text(path.read_text().replace('"0"', '"swap"').replace('"2"', '"0"').replace('"swap"', '"2"'))


def edit_journal(folder, change):
    path = folder / "chain" / "journal"
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))


def cut_journal(folder):
    edit_journal(folder, lambda lines: lines[:-4])


def tear_journal(folder):
    edit_journal(folder, lambda lines: [*lines[:-1], lines[-1][:50]])


def change_a_time(folder):
    edit_journal(folder, lambda lines: [*lines[:-1], journal.encode(journal.decode(lines[-1]) | {"time": 2**32})])


def kill_in_mid_run(folder):
    cut_journal(folder)
    kill_before_saving(folder)


def kill_before_saving(folder):
    (folder / ".unfinished").touch()
    for name in ("model.safetensors", "model.json", "MODEL_CARD.md", "preprocessing.json"):
        (folder / name).unlink()


def contents(folder):
    return {path: path.is_file() and (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*")}


def test_a_sound_folder_passes_and_is_left_as_it_was(folder):
    before, report = contents(folder), RunFolder(folder).audit()
    assert report.passed and report.checked["exported models"] == 1 and report.checked["transactions"] > 10
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        (negate_weights, "does not hold the weights"),
        (swap_classes, "model.json has other classes"),
        (claim_masks, "wrong about whether updates were masked"),
        (swap_described_classes, "preprocessing.json has other classes"),
        (cut_journal, "not what it was when the model was exported"),
        (tear_journal, "damaged or cut short"),
        (change_a_time, "do not give its blocks"),
        (kill_in_mid_run, "stopped before it ended"),
        (kill_before_saving, "stopped before it ended"),
    ],
)
def test_a_folder_that_was_changed_or_never_finished_fails(folder, harm, fault):
    harm(folder)
    before = contents(folder)
    assert fault in RunFolder(folder).audit().finding.fault
    assert contents(folder) == before
