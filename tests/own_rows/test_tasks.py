import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bgfl.chain.state import Outcome
from bgfl.data.sources import source_of
from bgfl.leader.leading import Leader
from bgfl.learning.export import load_export
from bgfl.node.alone import score_alone
from bgfl.node.parts import NodeParts
from bgfl.node.privacy import ledger_of
from bgfl.node.site import Dataset, Site
from bgfl.node.trainer import LocalTrainer
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.site_scores import ScoreReport
from bgfl.testbed.faults.attacks import ATTACKS
from bgfl.testbed.faults.collusion import eager
from bgfl.verify.own_rows import OwnRows
from tests.harness import SMALL

TASK = SMALL | {"data.target": "broken", "stop.rounds": 4}
RARE, EXTREME = "prototype-x", 987654321.0


def plant(seed, rows=300):
    random = np.random.default_rng(seed)
    heat, speed = random.normal(300, 2, rows), random.normal(1500, 100, rows)
    kind = random.choice(["lathe", f"mill-{seed}"], rows)
    return pd.DataFrame({"heat": heat, "speed": speed, "kind": kind, "broken": (heat > 300).astype(int)})


def add_sites(trial, frames, parts=None, fields=None):
    """The harness's own division is replaced by a file for each site."""
    datasets = []
    for at, frame in enumerate(frames):
        frame.to_csv(path := trial.folder / f"site-{at}.csv", index=False)
        usual = {"path": path, "publishers": ("*",), "open_updates": True}
        datasets.append({"default": Dataset(**usual | (fields or {}).get(at, {}))})
    data = source_of(plant(0), DataSettings())
    trial.add_nodes(parts or len(frames), TASK, data=data, site=lambda at: {"datasets": datasets[at]})
    return datasets


def carry_out(trial, settings=None):
    client = trial.members.client
    number = client.publish(trial.division.settings.changed(settings or {}))
    client.wait(number)
    trial.task = client.reader.state.task(number)
    return client, trial.task


def test_sites_reach_a_model_and_score_it_with_no_row_leaving(trial, tmp_path):
    frames = [plant(0), plant(1), plant(2), plant(3, rows=40)]
    frames[1].loc[5, "kind"], frames[2].loc[9, "speed"] = RARE, EXTREME
    datasets = add_sites(trial, frames, [None, None, ATTACKS["false-score"], None])
    client, task = carry_out(trial)

    scores = client.scores(task.number)
    reported = {each.address: each.scores for each in scores.sites}
    assert scores.version > 0
    assert scores.pooled["accuracy"] > 0.8
    assert reported[trial.nodes[2].address]["accuracy"] < 0
    assert reported[trial.nodes[3].address] == {}
    assert "too few rows to hold any out" in trial.nodes[3].log.read_text()
    assert not any(seat.away for seat in task.seats.values())

    client.export(task.number, tmp_path / "model")
    model = load_export(tmp_path / "model")
    assert model.provenance.scored_by == "sites"
    assert {"mill-0", "mill-1", "mill-2"} <= set(model.blueprint.data_schema.columns[2].categories)
    report = trial.audit(model=tmp_path / "model")
    assert report.passed
    assert any("attest" in text for text in report.unchecked)

    answers = client.reader.state.surveys[1].answers.values()
    opened = [client.identity.open(bytes(client.kubo.cat(each.statistics, 1 << 20, 5))) for each in answers]
    store = client.store(task)
    texts = [*opened, store.specification.to_bytes(), *(store.record(each.record).to_bytes() for each in task.accepted)]
    assert len(opened) == 4
    assert not any(RARE.encode() in text or b"98765432" in text for text in texts)
    assert max(json.loads(text)["columns"][1]["spread"]["deviation"] for text in opened) < 200
    assert store.large_tensors(task.validation, 1000) == {}

    late = trial.client_of(trial.nodes[3].identity)
    late.signer.attest(task.number, ScoreReport(scores={task.best.submission: {"accuracy": 0}}, is_last=True))
    assert client.scores(task.number) == scores

    own = trial.client_of(trial.nodes[0].identity)
    site, seen = Site(folder=tmp_path, datasets=datasets[0]), own.reader.refresh().task(task.number)
    assert score_alone(site, own.signer, seen, own.store(seen))["accuracy"] > 0.8


def test_a_site_answers_only_whom_it_lists_and_never_under_a_budget(trial):
    fields = {
        1: {"publishers": ("0x" + "1" * 40,)},
        2: {"budget": {"epsilon": 1, "delta": 1e-5}},
        3: {"columns": ("heat", "speed")},
    }
    add_sites(trial, [plant(at) for at in range(4)], fields=fields)
    client = trial.members.client
    found = client.stats("default", DataSettings(target="broken"))
    assert list(found.rows.values()) == [300]
    assert [word in why for word, why in zip(("opened", "budget", "column"), found.refusals.values(), strict=True)] == [
        True
    ] * 3
    with pytest.raises(InputError, match=r"no site gave statistics(.|\n)*no dataset named"):
        client.stats("other")
    with pytest.raises(InputError, match=r"stop\.patience needs validation rows"):
        client.publish({"stop": {"patience": 3}})


def test_a_task_with_shared_rows_knows_the_categories_that_only_the_sites_have(trial):
    add_sites(trial, [plant(at) for at in range(3)])
    draft = trial.members.client.draft(trial.division.settings, plant(0))
    assert draft.schema.columns[2].categories == ("lathe", "mill-0", "mill-1", "mill-2")
    assert draft.label.scored_by == "shared" and draft.validation.x.shape == (300, 7)


@pytest.mark.long
def test_sites_with_budgets_train_and_score_within_epsilon(trial, tmp_path):
    budget = {"budget": {"epsilon": 6, "delta": 1e-5}}
    add_sites(trial, [plant(at, 4000) for at in range(3)], fields=dict.fromkeys(range(3), budget))
    private = {"privacy.epsilon": 4, "training.batch_size": 500, "training.epochs": 1, "training.learning_rate": 0.05}
    with pytest.raises(InputError, match=r"privacy budget(.|\n)*example"):
        carry_out(trial, private)
    plant(9, 40).to_csv(example := tmp_path / "example.csv", index=False)
    client, task = carry_out(trial, private | {"example": str(example)})
    scores = client.scores(task.number)
    assert scores.version > 0 and 0.8 < scores.pooled["accuracy"] <= 1
    assert [list(site.scores) for site in scores.sites] == [["accuracy"]] * 3
    assert len(task.reports) == 2 and len(client.reader.state.surveys) == 1
    for node in trial.nodes:
        ledger = ledger_of(node.site, "default")
        assert sorted(charge.cost.rate for charge in ledger.charges()) == [500 / 4000, 1]
        assert 3.5 < ledger.statement().spent <= 4
    assert trial.audit().passed


class Blind(OwnRows):
    def judge_of(self, base):
        return lambda trained: False


class Wrecker(LocalTrainer):
    def train(self, base, place):
        return {name: -1000 * change for name, change in super().train(base, place).items()}


class Accomplice(Leader):
    """Finds nothing wrong with any update, its own included."""

    def serve(self):
        self.session.context.own_rows.__class__ = Blind
        super().serve()


def test_voters_stop_a_leader_that_keeps_its_own_poison(trial):
    noisy = NodeParts(trainer=Wrecker)
    add_sites(
        trial, [plant(at) for at in range(4)], [None, noisy, noisy, replace(noisy, leader=Accomplice, claim=eager)]
    )
    client, task = carry_out(trial, {"groups.count": 1, "step.grace": 60, "step.silence": 60})
    assert any(
        "harm" in vote.reason
        for each in task.submissions
        if each.outcome == Outcome.EXPIRED
        for vote in each.votes.values()
    )
    assert client.scores(task.number).pooled["accuracy"] > 0.8
    assert trial.audit().passed
