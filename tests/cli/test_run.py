"""`bgfl demo`, `run`, `predict` and `audit`, as users type them."""

import csv
import io
import json
import os
import re
import signal
import subprocess

import numpy as np
import psutil
import pytest
import safetensors.numpy
from web3 import Web3

from bgfl.audit.run_folder import RunFolder
from bgfl.chain.abi import artifact
from bgfl.ipfs.kubo import KuboClient
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.envelope import unseal
from bgfl.protocol.errors import InputError
from bgfl.services.network import LocalNetwork
from tests.harness import ROOT, bgfl, bgfl_json, blobs, command, public_data
from tests.testbed.support import assert_all_end


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder / "bgfl-demo", bgfl_json("demo", cwd=folder)


@pytest.fixture
def data(tmp_path):
    x, y = blobs()
    np.savez(tmp_path / "blobs.npz", x=x, y=y)
    return tmp_path / "blobs.npz"


def start(*arguments, cwd):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command(*arguments), cwd=cwd, env=environment, start_new_session=True, **pipes)


def test_the_demo_learns_the_digits_in_three_groups(demo):
    folder, result = demo
    assert result["status"] == "finished"
    assert result["model_cid"] in (folder / "report.html").read_text()
    assert result["test"]["accuracy"] >= 0.95
    assert len({node["group"] for node in result["nodes"]}) == 3
    assert len(result["credits"]) == 9 and result["attackers"] == []
    assert result["versions"] == len(result["history"])
    assert 0 < result["seconds"]["per_round"] < result["seconds"]["total"]
    assert 0 < result["bytes"]["uplink"] < result["bytes"]["wide_area"] and result["bytes"]["site"] == 0
    assert result["gas"]["per_update"] > 21_000
    assert (result["aggregation"], result["scored_by"], result["site_scores"]) == ("open", "shared", {})


def test_the_card_says_who_vouched_for_the_result_and_where_it_errs(demo):
    folder, result = demo
    card = (folder / "MODEL_CARD.md").read_text()
    assert f"version {result['best_version']}, with the CID {result['model_cid']}. It was the task's best" in card
    assert re.search(r"\*\*Verified\.\*\* .* Accepted by node-\d+, node-", card) and "Updates were open" in card
    matrix = card.partition("| Actual class |")[2].partition("\n\n")[0].splitlines()[2:]
    counts = np.array([line.split("|")[2:-1] for line in matrix], float)
    assert counts.shape == (10, 10) and counts.trace() / counts.sum() == pytest.approx(result["test"]["accuracy"])


def test_the_model_fetched_by_the_cid_on_chain_is_the_exported_one(demo):
    folder, result = demo
    with LocalNetwork(folder) as network:
        connection, kubo = network.connection, KuboClient(network.kubos[0].url)
        eth = Web3(Web3.HTTPProvider(connection.rpc)).eth
        contract = eth.contract(connection.aggregation, abi=artifact("GlobalAggregation")["abi"], decode_tuples=True)
        version = contract.functions.versionAt(1, contract.functions.progressOf(1).call().best).call()
        seats = [contract.functions.seatAt(1, seat).call() for seat in range(1, 10)]
        payload = unseal(kubo.cat(cid_from_hash(version.cid), 1 << 20, 5), RunFolder(folder).keys().current)
    assert cid_from_hash(version.cid) == result["model_cid"]
    assert payload.digest == version.digest.hex()
    assert payload.data == (folder / "model.safetensors").read_bytes()
    assert safetensors.numpy.load(bytes(payload.data))
    assert {seat.account: seat.credit / 1e6 for seat in seats} == result["credits"]


def test_the_audit_replays_every_version_on_other_cpu_settings(demo):
    folder, result = demo
    report = bgfl_json("audit", folder, env={"ATEN_CPU_CAPABILITY": "default", "OMP_NUM_THREADS": "2"})
    assert report["passed"] and report["with_key"] and not report["unchecked"]
    assert report["checked"]["versions"] == result["versions"]


def test_a_finished_run_is_never_overwritten(demo, data):
    folder, _ = demo
    before = (folder / "model.safetensors").read_bytes()
    assert "already holds" in bgfl("run", "--data", data, "--out", folder, code=2).stderr
    assert (folder / "model.safetensors").read_bytes() == before
    assert (folder / "task.key").stat().st_mode & 0o077 == 0
    assert not (folder / "nodes").exists()


@pytest.mark.parametrize("rounds", [pytest.param(30, marks=pytest.mark.long), 8])
def test_occupancy_as_published_and_predict_gives_the_same_score(tmp_path, rounds):
    files = public_data("occupancy")
    result = bgfl_json(
        *("run", "--data", files / "datatraining.txt", "--validation", files / "datatest2.txt"),
        *("--test", files / "datatest.txt", "--target", "Occupancy", "--drop", "date"),
        *("--nodes", 20, "--groups", 4, "--rounds", rounds, "--out", "out"),
        cwd=tmp_path,
    )
    assert result["test"]["accuracy"] >= 0.97
    predictions = csv.DictReader(io.StringIO(bgfl("predict", tmp_path / "out", files / "datatest.txt").stdout))
    truths = [line.rpartition(",")[2] for line in (files / "datatest.txt").read_text().splitlines()[1:]]
    hits = [row["prediction"] == truth for row, truth in zip(predictions, truths, strict=True)]
    assert np.mean(hits) == pytest.approx(result["test"]["accuracy"])


def test_two_runs_at_once_each_fail_for_their_own_reason(data, tmp_path):
    shared = "run", "--data", data, "--nodes", 2, "--rounds", 2, "--json"
    runs = {
        "too few eligible nodes: 0 joined": start(*shared, "--set", "selection.reputation=0.9", cwd=tmp_path),
        "no update was good enough": start(*shared, "--attack", "nan:2", cwd=tmp_path),
    }
    for reason, process in runs.items():
        output, errors = process.communicate()
        assert process.returncode == 1 and reason in errors
        assert json.loads(output)["status"] == "failed" and reason in json.loads(output)["reason"]
    assert sorted(path.name for path in tmp_path.glob("bgfl-run*")) == ["bgfl-run", "bgfl-run-2"]
    assert not list(tmp_path.glob("*/model.*"))
    for folder in list(tmp_path.glob("bgfl-run*")):
        with RunFolder(folder).claimed():
            assert not (folder / "chain").exists(), "a run that learnt nothing may be replaced"


def test_a_mistyped_setting_is_refused_with_the_nearest_valid_one(data, tmp_path):
    errors = bgfl("run", "--data", data, "--set", "training.epoch=3", cwd=tmp_path, code=2).stderr
    assert "'training.epoch'" in errors and "'training.epochs'" in errors
    assert not list(tmp_path.glob("bgfl-run*"))


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)])
def test_no_process_outlives_a_run(data, tmp_path, send, number):
    with start("run", "--data", data, "--nodes", 2, "--rounds", 100_000, cwd=tmp_path) as process:
        assert any(line.startswith("Round 1/") for line in process.stderr)
        family = psutil.Process(process.pid).children(recursive=True)
        assert {"anvil", "ipfs"} <= {child.name() for child in family}
        send(process.pid, number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert_all_end(family)
    journal = (tmp_path / "bgfl-run" / "chain" / "journal").read_bytes()
    with pytest.raises(InputError, match="bgfl salvage"), RunFolder(tmp_path / "bgfl-run").claimed():
        pass
    assert (tmp_path / "bgfl-run" / "chain" / "journal").read_bytes() == journal
