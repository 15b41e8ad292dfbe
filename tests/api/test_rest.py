import hashlib
import io
import json
import re
import stat
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from bgfl import Client
from bgfl.api.guards import token_from
from bgfl.api.uploads import MAX_UPLOAD_BYTES
from bgfl.chain.client import Admission
from bgfl.chain.state import Role
from bgfl.keys.identity import Identity
from bgfl.learning.export import load_export
from bgfl.protocol.errors import InputError
from tests.api.serving import AUTHORISED, Served
from tests.harness import ROOT, command
from tests.publisher.standing import TASK


def messages(response):
    """The data of each message of an event stream that reports one of the contracts' events."""
    for line in response:
        if line.startswith(b'data: {"name"'):
            yield json.loads(line.removeprefix(b"data: "))


def test_credits_models_and_reputation_equal_what_the_contracts_return(standing, api):
    view = standing.chain.view
    credits = {node["address"]: round(1e6 * node["credit"]) for node in api.get("/tasks/1/credits")["items"]}
    assert credits == {seat["account"]: seat["credit"] for seat in standing.seats_on_chain(1)}
    models = api.get("/tasks/1/models")["items"]
    assert len(models) == view("GlobalAggregation", "progressOf", 1)["head"] + 1
    best = next(model for model in models if model["best"])
    assert best["digest"] == view("GlobalAggregation", "versionAt", 1, best["version"])["digest"].hex()
    for model in models:
        receipt = standing.chain.rpc.call("eth_getTransactionReceipt", model["transaction"])
        assert any(model["digest"] in log["data"] for log in receipt["logs"])
    attacker = standing.nodes[1].address
    assert round(1e6 * api.get(f"/nodes/{attacker.lower()}")["reputation"]) == view(
        "Consortium", "reputationOf", attacker, standing.chain.identity.address
    )


def test_a_status_has_the_settings_and_who_vouched_for_the_result(api):
    task = api.get("/tasks/1")
    assert (task["settings"]["stop.rounds"], task["settings"]["training.learning_rate"]) == (5, 0.02)
    made_in = api.get(f"/tasks/1/models/{task['best_version']}")["submission"]
    voters = sorted(vote["organisation"] for vote in api.get(f"/tasks/1/submissions/{made_in}")["votes"])
    assert (task["aggregation"], task["vetting"]["state"], task["vetting"]["accepted_by"]) == (
        "open",
        "verified",
        voters,
    )


def test_pages_join_up_and_a_ledger_is_linked(api):
    whole, pieces, offset = api.get("/tasks/1/credits/history?limit=1000"), [], 0
    while offset is not None:
        page = api.get(f"/tasks/1/credits/history?limit=7&offset={offset}")
        pieces, offset = pieces + page["items"], page["next"]
    assert pieces == whole["items"] and len(pieces) == whole["total"] > 7
    links = [each for each in api.get("/tasks/1/groups/1/ledger")["items"] if each["outcome"] == "accepted"]
    assert [each["previous_record_cid"] for each in links] == [None, *(each["record_cid"] for each in links[:-1])]


def test_the_series_samples_the_history(api):
    history, series = (
        api.get("/tasks/1/credits/history?limit=1000")["items"],
        api.get("/tasks/1/credits/series?points=4"),
    )
    assert len(series["submissions"]) == 4 and len(series["credits"]) == 6
    for at, mark in enumerate(series["submissions"]):
        then = {move["address"]: move["credit"] for move in history if (move["submission"] or 0) <= mark}
        assert {address: credits[at] for address, credits in series["credits"].items()} == then


def test_gas_is_that_of_the_blocks_that_hold_the_tasks_transactions(standing, api):
    stream = api.request("GET", "/v1/events?task=1&after=0", preload_content=False)
    blocks = set()
    for event in messages(stream):
        blocks.add(event["block"])
        if event["name"] == "Ended":
            break
    stream.close()
    assert api.get("/tasks/1/costs")["gas"] == sum(standing.chain.gas_used(block, block) for block in blocks)


def test_a_published_upload_runs_streams_and_can_be_cancelled(standing, api, cancel_leftovers):
    stream = api.request("GET", "/v1/events", preload_content=False)
    lines = iter(stream)
    assert next(lines) == b"event: up\n"
    response = api.publish(TASK.replace("rounds = 3", "rounds = 100000"), standing.validation.read_bytes())
    assert response.status == 201
    number = response.json()["task"]
    assert next(event for event in messages(lines) if event["version"])["task"] == number
    stream.close()
    cancel = f"{response.headers['Location']}/cancel"
    assert api.request("POST", cancel, headers=AUTHORISED).json()["state"] == "cancelled"
    assert api.request("POST", cancel, headers=AUTHORISED).status == 409


def test_a_stream_resumes_after_its_last_event(api):
    stream = api.request("GET", "/v1/events", headers={"Last-Event-ID": "5"}, preload_content=False)
    assert next(line for line in stream if line.startswith(b"id:")) == b"id: 6\n"
    stream.close()


def test_twenty_publishes_at_once_all_succeed(standing, api):
    def publish(index):
        return api.publish(f'dataset = "set-{index}"\n{TASK}', standing.validation.read_bytes())

    with ThreadPoolExecutor(20) as threads:
        responses = list(threads.map(publish, range(20)))
    assert [response.status for response in responses] == [201] * 20
    numbers = [response.json()["task"] for response in responses]
    assert [api.get(f"/tasks/{number}")["dataset"] for number in numbers] == [f"set-{index}" for index in range(20)]
    standing.wait(lambda: all(standing.chain.reader.state.task(number).is_over for number in numbers))


def test_a_server_groups_the_tasks_that_its_key_left_open(standing):
    client = standing.client()
    number = client.open(client.draft(standing.settings({"stop.rounds": 1})))
    with Served(standing.client()):
        assert client.wait(number).state == "finished"


def test_downloads_match_the_digest_on_chain(api, tmp_path):
    model = api.get("/tasks/1/models/2")
    weights = api.request("GET", "/v1/tasks/1/models/2/weights", headers=AUTHORISED).data
    assert hashlib.sha256(weights).hexdigest() == model["digest"]
    archive = api.request("GET", "/v1/tasks/1/models/2/download", headers=AUTHORISED).data
    zipfile.ZipFile(io.BytesIO(archive)).extractall(tmp_path)
    assert load_export(tmp_path / "task-1-version-2").provenance.cid == model["cid"]
    onnx.checker.check_model(tmp_path / "task-1-version-2" / "model.onnx", full_check=True)


def test_a_download_runs_no_code_of_another_publishers(puppets, stage, tmp_path):
    file, witness, other = tmp_path / "model.py", tmp_path / "ran", Identity()
    file.write_text(f"import torch\nopen({str(witness)!r}, 'w').close()\nloss = torch.nn.functional.cross_entropy\n")
    puppets.admin.admit([Admission.of(other, Role.PUBLISHER, "other")])
    settings = {"model.file": str(file), "auditors": [puppets.publisher.address]}
    foreign = Client(puppets.connection, key=other).open(puppets.draft(**settings))
    own = puppets.open_task(1, **settings)
    witness.unlink()
    refusal = stage.request("GET", f"/v1/tasks/{foreign}/models/0/download", headers=AUTHORISED)
    assert refusal.status == 400 and b"has not been approved" in refusal.data and not witness.exists()
    archive = stage.request("GET", f"/v1/tasks/{own}/models/0/download", headers=AUTHORISED).data
    endings = {name.rpartition(".")[2] for name in zipfile.ZipFile(io.BytesIO(archive)).namelist()}
    assert "py" in endings and "onnx" not in endings


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer \xe9"}])
def test_what_spends_or_unseals_needs_the_token(api, headers):
    for end in ("models/1/weights", "models/1/download", "submissions/1/record"):
        assert api.request("GET", f"/v1/tasks/1/{end}", headers=headers).status == 401
    assert api.request("POST", "/v1/tasks/1/cancel", headers=headers).status == 401
    assert api.publish(TASK, b"", headers=headers).status == 401


@pytest.mark.parametrize(
    ("task", "name", "cause"),
    [
        ("stop.round = 3", "v.csv", "task.toml: unknown setting 'stop.round'"),
        ("[", "v.csv", "task.toml is not UTF-8 TOML"),
        ("#" * (2**20 + 1), "v.csv", "at most"),
        (TASK + 'model.file = "model.py"', "v.csv", "only be published with `bgfl publish`"),
        (TASK + 'model.start_from = "old"', "v.csv", "only be published with `bgfl publish`"),
        (TASK, "../../v.npz", "validation.npz is not an .npz file"),
        (TASK.replace("kind", "absent"), "v.csv", "absent"),
    ],
    ids=["unknown setting", "not TOML", "long", "code", "weights", "wrong format", "no target"],
)
def test_a_bad_upload_is_refused_with_its_cause(standing, api, task, name, cause):
    before = api.get("/tasks")["total"]
    response = api.publish(task, standing.validation.read_bytes(), name)
    assert response.status == 400 and cause in response.json()["detail"] and "/tmp" not in response.json()["detail"]
    assert api.get("/tasks")["total"] == before


def npz_that_claims(shape):
    header, archive = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("x.npy", header.getvalue())
        members.writestr("y.npy", header.getvalue())
    return archive.getvalue()


@pytest.mark.parametrize(
    ("task", "name", "content"),
    [
        ("", "v.npz", npz_that_claims((10**9, 10**7))),
        ("a = " + "[" * 50_000, "v.csv", None),
        (TASK + f"model.hidden = [{10**17}]", "v.csv", None),
        (TASK + f"model.hidden = [{10**30}]", "v.csv", None),
        *((TASK, f"v.{ending}", b"PK\x03\x04PAR1\x00\xff" * 9) for ending in ("parquet", "xlsx", "csv.gz", "npy")),
    ],
    ids=["false header", "deep TOML", "wide model", "wider model", "parquet", "xlsx", "gzip", "npy"],
)
def test_no_upload_is_a_server_error(standing, api, task, name, content):
    response = api.publish(task, content or standing.validation.read_bytes(), name)
    assert response.status == 400 and "/tmp" not in response.json()["detail"]


def test_the_largest_settings_are_published_or_refused(standing, api, cancel_leftovers):
    largest = {"step.count": 100, "step.deadline": 604_800, "vote.deadline": 604_800, "selection.window": 604_800}
    largest |= {"stop.rounds": 10**6, "stop.patience": 10**6, "stop.time_limit": 31_449_600, "stop.target": 1e300}
    largest |= {"selection.compute": 1e12, "selection.latency": 3600, "groups.count": 10**30}
    task = "\n".join(['data.target = "kind"', 'dataset = "none"', *(f"{name} = {it}" for name, it in largest.items())])
    assert api.publish(task, standing.validation.read_bytes()).status in (201, 400, 409)


def test_a_path_in_the_task_file_is_never_read(standing, api):
    assert api.publish(TASK.replace("validation.csv", str(standing.validation)), b"").status == 400


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(api):
    size = {"Content-Length": str(MAX_UPLOAD_BYTES + 1), "Content-Type": "multipart/form-data; boundary=x"}
    response = api.request("POST", "/v1/tasks", body=b"", headers=AUTHORISED | size | {"Connection": "close"})
    assert response.status == 413 and "256 MiB" in response.json()["detail"]


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:8000", 200), ("127.0.0.1", 200), ("localhost.test", 421), ("127.0.0.1.test", 421)],
)
def test_only_known_host_names_are_answered(api, host, status):
    assert api.request("GET", "/v1/tasks", headers={"Host": host}).status == status


def test_what_does_not_exist_is_404(api):
    ends = ("9999", "0/credits", "1/models/9999", "1/models/-1", "1/submissions/0", "1/groups/9/ledger")
    for path in (*(f"tasks/{end}" for end in ends), f"nodes/0x{'0' * 40}"):
        response = api.request("GET", f"/v1/{path}")
        assert response.status == 404 and response.json()["detail"] != "Not Found"


def test_metrics_parse_and_agree(api):
    families = text_string_to_metric_families(api.request("GET", "/v1/metrics").data.decode())
    samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert samples["bgfl_chain_up",] == 1 and samples["bgfl_nodes",] == 7
    assert samples["bgfl_versions_total", "1"] == api.get("/tasks/1")["versions"]


def test_a_server_without_a_key_only_reads(standing):
    keyless = Client(standing.client().connection.model_copy(update={"key": None}))
    with Served(keyless, names=["Wall.test"]) as api:
        assert "key" in api.get("/tasks/1/submissions/1")["record_unread"]
        assert api.request("GET", "/v1/tasks/1/models/1/weights", headers=AUTHORISED).status == 403
        assert api.publish(TASK, standing.validation.read_bytes()).status == 403
        assert api.request("GET", "/v1/health", headers={"Host": "wall.test:80"}).json()["address"] is None


def test_a_chain_that_is_down_is_503_until_it_is_back(trial):
    with Served(Client(trial.network.connection, ipfs=trial.members.kubo.url)) as api:
        assert api.get("/tasks")["items"] == []
        trial.network.chain.stop()
        for path in ("health", "tasks", "tasks/1/credits", "nodes"):
            response = api.request("GET", f"/v1/{path}")
            assert response.status == 503 and "chain" in response.json()["detail"]
        assert b"bgfl_chain_up 0" in api.request("GET", "/v1/metrics").data
        trial.network.chain.start()
        assert api.get("/health")["status"] == "ok"


def test_serve_keeps_its_token_private_and_stops_with_a_stream_open(standing, tmp_path):

    arguments = command("serve", "--port", 0, "--token-file", tmp_path / "token", "--consortium", standing.file)
    with subprocess.Popen(arguments, env={"PYTHONPATH": str(ROOT)}, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127.0.0.1:\d+", server.stderr.readline())[0]
            token = (tmp_path / "token").read_text().strip()
            assert urllib3.request("GET", f"{url}/v1/token", headers={"Authorization": f"Bearer {token}"}).status == 204
            stream = urllib3.request("GET", f"{url}/v1/events", preload_content=False)
        finally:
            server.terminate()
        said = server.stderr.read()
    assert server.returncode == 0 and token not in said and "Traceback" not in said and b"event: up" in stream.read()
    assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600


def test_an_empty_token_file_is_refused(tmp_path):
    (tmp_path / "token").write_text("\n")
    with pytest.raises(InputError, match="16 or more"):
        token_from(tmp_path / "token")
