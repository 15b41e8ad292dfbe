import json

import pytest
from typer.testing import CliRunner

from bgfl.cli.main import app
from tests.api.serving import AUTHORISED, Served
from tests.publisher.standing import TASK, Standing

NO_ROWS = TASK.replace('validation = "validation.csv"\n', "")


@pytest.fixture(scope="module")
def standing(tmp_path_factory):
    consortium = Standing(tmp_path_factory.mktemp("office"), 3)
    yield consortium
    consortium.close()


def said(standing, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--consortium", str(standing.file)])
    assert result.exit_code == 0, result.exception
    print(result.stdout)
    return result.stdout


def test_the_commands_need_no_file_of_rows(standing, tmp_path):
    table = said(standing, "stats", "default", "--page", page := tmp_path / "stats.html")
    assert "came from 3 of the nodes" in table and "█" in table and page.read_text().count("<section>") == 7
    (task := tmp_path / "task.toml").write_text(NO_ROWS)
    number = said(standing, "publish", task, "--wait").strip()
    assert all(word in said(standing, "scores", number) for word in ("node-03", "Pooled"))
    status, scores = (json.loads(said(standing, name, number, "--json")) for name in ("status", "scores"))
    assert (status["scored_by"], status["best_score"]) == ("sites", scores["pooled"]["accuracy"])
    assert "Scores    on each site's own rows" in said(standing, "status", number)
    standing.client().export(int(number), tmp_path / "model")
    card, site = (tmp_path / "model" / "MODEL_CARD.md").read_text(), scores["sites"][0]
    assert f"| {site['name']} | {site['scores']['accuracy']:#.4g} |" in card.partition("At each site")[2]


def test_an_upload_may_be_a_task_file_alone(standing):
    with Served(standing.client()) as api:
        response = api.request("POST", "/v1/tasks", fields={"task": ("task.toml", NO_ROWS)}, headers=AUTHORISED)
        assert response.status == 201
        standing.client().wait(number := response.json()["task"])
        assert api.get(f"/tasks/{number}")["best_score"] > 0.5
