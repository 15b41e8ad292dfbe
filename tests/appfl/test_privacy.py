import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import tomlkit
from opacus.accountants import RDPAccountant
from typer.testing import CliRunner

from bgfl.cli.main import app
from bgfl.client.client import Client
from bgfl.data.rows import Rows
from bgfl.data.sources import choose_data_settings, source_from_arrays
from bgfl.keys.keystore import save_identity
from bgfl.learning.private import PrivateLearner
from bgfl.node.privacy import BudgetedTrainer, PrivacyLedger
from bgfl.protocol.appfl_settings import Guarantee
from bgfl.protocol.compression import norm
from bgfl.protocol.errors import DataError, InputError
from bgfl.protocol.messages import Scope
from bgfl.protocol.privacy import Spending, epsilon_of, update_cost
from bgfl.protocol.settings import TaskSettings
from bgfl.publisher.drafting import draft_task
from tests.harness import ROOT, blobs

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook is firing")

PRIVATE = {"privacy.epsilon": 2, "stop.rounds": 5}
BATCH_NORM = """
from torch import nn

def build_model(input_shape, outputs):
    return nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4, affine=False), nn.Linear(4, outputs))
"""


def drafted(changes):
    source = source_from_arrays(*blobs(200))
    settings = TaskSettings().changed(PRIVATE | {"training.optimizer": "sgd", "training.learning_rate": 1} | changes)
    return draft_task(settings.model_copy(update={"data": choose_data_settings(source, settings.data)[0]}), source)


def scope(task):
    return Scope(chain=1, contract="0x", task=task)


def typed_budget(trial, node, folder):
    trial.network.connection.save(folder / "consortium.json")
    save_identity(folder / "key.json", node.identity, "")
    site = node.site.model_dump(mode="json", include={"folder", "datasets"}, exclude_none=True)
    (folder / "site.toml").write_text(tomlkit.dumps(site | {"key": "key.json"}))
    return json.loads(
        CliRunner().invoke(app, ["budget", str(folder / "site.toml"), "--json"], catch_exceptions=False).stdout
    )


def difference(one, other):
    return {name: one[name] - other[name] for name in one}


@pytest.mark.filterwarnings("ignore:Optimal order")
@pytest.mark.parametrize(("epsilon", "rows"), [(0.5, 10), (2, 500), (8, 20_000)])
def test_the_planned_updates_spend_the_budget_and_no_more(epsilon, rows):
    cost = update_cost(TaskSettings().changed(PRIVATE | {"privacy.epsilon": epsilon}), rows)
    assert 0.98 * epsilon < epsilon_of([cost.times(5)], 1e-5) <= epsilon < epsilon_of([cost.times(6)], 1e-5)
    accountant = RDPAccountant()
    accountant.history = [(cost.noise, cost.rate, 5 * cost.batches)]
    assert accountant.get_epsilon(1e-5) == pytest.approx(epsilon, rel=0.05)


@pytest.mark.parametrize("kind", ["mlp", "cnn1d", "lstm"])
def test_one_example_moves_an_update_by_the_clip_at_most(kind):
    draft = drafted({"model.kind": kind})
    private, weights = PrivateLearner(draft.start.learner, draft.start.weights, 0.01), draft.start.weights
    rows, quiet = draft.validation.take(range(10)), Spending(noise=1e-9, rate=1, batches=1)
    usual = private.train(weights, rows, quiet)
    assert norm(difference(usual, weights)) > 0.01 / 10
    for outlier in (1e4, 3e38):
        other = private.train(weights, Rows(np.vstack([rows.x[:9], np.full((1, 6), outlier, "f4")]), rows.y), quiet)
        assert 0 < norm(difference(other, usual)) <= 2 * 0.01 / 10


def test_noise_has_the_size_that_is_paid_for_and_never_repeats():
    draft, cost = drafted({"model.hidden": [100, 100]}), Spending(noise=1000, rate=0.001, batches=4)
    start, rows = draft.start.weights, draft.validation
    runs = [PrivateLearner(draft.start.learner, start, 0.5).train(start, rows, cost) for _ in range(2)]
    one, other = (np.concatenate([each.ravel() for each in difference(run, start).values()]) for run in runs)
    assert one.std() == pytest.approx(4**0.5 * 1000 * 0.5 / (0.001 * len(rows)), rel=0.05)
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.07


def test_a_model_or_setting_that_would_void_the_guarantee_is_refused(tmp_path):
    (tmp_path / "model.py").write_text(BATCH_NORM)
    with pytest.raises(InputError, match="BatchNorm '1' mixes the examples"):
        drafted({"model.file": str(tmp_path / "model.py")})
    with pytest.raises(InputError, match=r"protect nothing without privacy\.epsilon"):
        TaskSettings().changed({"privacy.delta": 1e-6})


def test_the_budget_holds_across_updates_restarts_and_tasks(tmp_path):
    draft, budget, charged = drafted({}), Guarantee(epsilon=2.5), []
    specification = SimpleNamespace(settings=draft.settings, manifest=draft.start.learner.manifest)

    def trains(task):
        """Each call is a new start of the node."""
        ledger = PrivacyLedger(tmp_path, "rows", budget)
        inner = SimpleNamespace(train=lambda *_: charged.append(sum(each.updates for each in ledger.charges())))
        return BudgetedTrainer(inner, ledger, scope(task), specification, 100).train(draft.start.weights, None) is None

    assert [trains(1) for _ in range(7)] == [True] * 5 + [False] * 2
    assert [trains(2) for _ in range(5)] == [True] * 2 + [False] * 3
    assert charged == [1, 2, 3, 4, 5, 6, 7], "each update is on disk before it is trained"
    assert PrivacyLedger(tmp_path, "other rows", budget).charges() == ()
    next(tmp_path.glob("privacy/*.json")).write_text("{")
    with pytest.raises(DataError, match="is damaged"):
        trains(3)


def test_opacus_is_not_imported_until_it_is_needed():
    check = "import sys, bgfl.node.daemon, bgfl.publisher.drafting; sys.exit('opacus' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


def test_private_tasks_learn_cost_no_credit_and_stop_at_a_sites_budget(trial, tmp_path):
    settings = {"step.quorum": 1, "step.silence": 60, "step.grace": 60, "selection.min_nodes": 1}
    guarded, free = trial.add_nodes(2, settings)
    dataset = guarded.site.datasets["default"].model_copy(update={"budget": Guarantee(epsilon=8.5)})
    guarded.site = guarded.site.model_copy(update={"datasets": {"default": dataset}})
    guarded.start()

    task = trial.start_task({"privacy.epsilon": 8, "compression": "int8", "imdus.claims": True})
    assert trial.finish().score_of(task.best) > 0.6
    assert trial.audit().passed
    client = Client(trial.network.connection, key=trial.chain.identity, ipfs=trial.network.kubos[0].url)
    assert client.status(task.number).privacy == Guarantee(epsilon=8, delta=1e-5)
    client.export(task.number, tmp_path / "model")
    assert "ε = 8, δ = 1e-05" in (tmp_path / "model" / "MODEL_CARD.md").read_text()
    (statement,) = typed_budget(trial, guarded, tmp_path)
    assert 7.8 < statement["spent"] <= 8 and (statement["budget"], statement["tasks"]) == (8.5, [1])

    task = trial.start_task({"privacy.epsilon": 0.1, "training.optimizer": "sgd", "training.learning_rate": 10})
    trial.finish()
    reasons = {entry.ruling.reason for each in task.submissions for entry in trial.store().record(each.record).entries}
    assert "would do harm, perhaps through its privacy noise" in reasons
    assert all(seat.credit >= task.turns[1, 1].members[seat.number].credit for seat in task.seats.values())
    assert len(task.seats) == 2 and trial.audit().passed

    for changes, reason in (({"privacy.epsilon": 8}, "more than is left"), ({}, "does not set privacy.epsilon")):
        task = trial.start_task(changes | {"stop.rounds": 1})
        assert reason in task.declined[guarded.address] and set(task.seat_of) == {free.address}
        trial.finish()
