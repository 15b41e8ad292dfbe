"""Tasks with their own code, or several targets, drafted from what the sites say and nothing else."""

from contextlib import nullcontext

import numpy as np
import pytest

from bgfl.data.site_rows import HoldOut, read_site_rows
from bgfl.node.site import Dataset
from bgfl.node.surveys import summarised
from bgfl.protocol.errors import InputError
from bgfl.protocol.screening.sites import View
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.statistics import Question
from bgfl.publisher.planning import Planner
from bgfl.verify.own_rows import OwnRows
from tests.own_rows.test_statistics import plant

HEAD = """
import numpy as np, pandas as pd, torch
from torch import nn
def table(path):
    t = pd.read_csv(path)
    return torch.tensor(t[["heat"]].to_numpy(np.float32) - 300), torch.tensor(t.broken.to_numpy())
def build_model(): return nn.Linear(1, 2)
"""
LOOP = """
def loss_of(model, rows):
    x, y = PARTS
    return nn.functional.cross_entropy(model(x), y)
def train(model, rows, step):
    loss_of(model, rows).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
def evaluate(model, rows): return {"loss": loss_of(model, rows).item()}
"""
CLIENT = """
import numpy as np, pandas as pd
class Mean:
    def __init__(self, path): self.heat = pd.read_csv(path).heat
    def get_parameters(self, config): return [np.zeros(1)]
    def fit(self, parameters, config): return [np.array([self.heat.mean()])], len(self.heat), {}
    def evaluate(self, parameters, config): return float(((self.heat - parameters[0][0]) ** 2).mean()), 1, {}
def make_client(path): return Mean(path)
"""


def own_loop(loaded, parts):
    return f"{HEAD}def load_data(path): return {loaded}{LOOP.replace('PARTS', parts)}"


CODE = {
    "a table": "import pandas as pd\ndef load_data(path): return pd.read_csv(path)",
    "arrays": f"{HEAD}def load_data(path): return table(path)",
    "pairs": f"{HEAD}def load_data(path): return torch.utils.data.TensorDataset(*table(path))",
    "a loop on a tuple": own_loop("table(path)", "rows"),
    "a loop on a dict": own_loop("dict(zip('xy', table(path)))", "rows['x'], rows['y']"),
    "a loop on a list": own_loop("list(zip(*table(path)))", "map(torch.stack, zip(*rows))"),
    "a loop on a table": own_loop(
        "pd.read_csv(path)", "torch.tensor(rows[['heat']].to_numpy('float32') - 300), torch.tensor(rows.broken.values)"
    ),
    "a Flower client": CLIENT,
}


def drafted(folder, monkeypatch, changes, code=None):
    """As if one site had answered. Gives the draft and that site's rows."""
    plant().assign(hot=lambda t: t.heat > 301, wear=lambda t: 2 * t.heat).to_csv(path := folder / "a.csv", index=False)
    if code:
        (folder / "model.py").write_text(code)
        changes = changes | {"model.file": str(folder / "model.py")}
    settings, is_client = TaskSettings().changed(changes), code == CLIENT
    question = Question(dataset="default", data=settings.data, for_client=is_client)
    reader = code.encode() if code and not is_client else None
    found = summarised(path, Dataset(path=path, publishers=()), question, reader)
    monkeypatch.setattr(Planner, "_pooled", lambda *_, **__: found)
    draft = Planner(None, None, print, nullcontext()).without_rows(settings)
    return draft, read_site_rows(path, draft.schema, draft.start.code, "secret", HoldOut(1, 10))


def check_learns(draft, rows):
    start = draft.start
    assert draft.rules(0).vote_seconds
    own, trained = OwnRows(draft.schema, lambda: start.learner, rows), start.learner.train(start.weights, rows, 0)
    assert (len(rows), len(rows.held_out)) == pytest.approx((340, 60), abs=5)
    assert own.metrics(trained)["loss"] < own.metrics(start.weights)["loss"]
    assert own.judge_of(start.weights)(trained) != View.HARMFUL
    assert own.objects_to({name: np.full_like(each, np.nan) for name, each in trained.items()}, trained, start.weights)


@pytest.mark.parametrize("form", CODE)
def test_own_code_needs_no_rows_from_the_publisher(form, tmp_path, monkeypatch):
    is_table = "table" in form or "client" in form
    check_learns(*drafted(tmp_path, monkeypatch, {"data.target": "broken"} if is_table else {}, CODE[form]))


@pytest.mark.parametrize(("targets", "kind"), [(["broken", "hot"], "multilabel"), (["heat", "wear"], "regression")])
def test_several_targets_need_none_either(targets, kind, tmp_path, monkeypatch):
    draft, rows = drafted(tmp_path, monkeypatch, {"data.targets": targets})
    assert (draft.schema.kind, [target.name for target in draft.schema.targets]) == (kind, targets)
    check_learns(draft, rows)


def test_code_that_fails_on_made_up_rows_is_told_to_give_an_example(tmp_path, monkeypatch):
    fussy = own_loop("table(path)", "rows if rows[0].min() < 0 else None")
    with pytest.raises(InputError, match=r"line \d+(.|\n)*example = "):
        drafted(tmp_path, monkeypatch, {}, fussy)


def test_an_own_evaluation_cannot_be_private(tmp_path, monkeypatch):
    code = CODE["pairs"] + "\ndef evaluate(model, rows): return {'loss': 1.0}"
    with pytest.raises(InputError, match="cannot cover the scores of an own evaluate"):
        drafted(tmp_path, monkeypatch, {"privacy.epsilon": 3}, code)
