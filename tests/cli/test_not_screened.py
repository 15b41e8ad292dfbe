"""Where nothing is screened, the chain calls every well-formed update helpful. No command repeats that."""

import json
from dataclasses import replace

from typer.testing import CliRunner

from bgfl.cli.main import app
from bgfl.cli.run_summary import show_summary
from bgfl.data.sources import source_from_arrays
from bgfl.protocol.settings import TaskSettings
from bgfl.testbed.dividing import divide
from bgfl.testbed.run.running import Scenario, run
from tests.harness import SMALL, blobs
from tests.publisher.standing import Standing

UNSCREENED = {"strategy": "fedavg", "stop.rounds": 2}


def test_a_runs_attacker_is_not_screened_in_the_summary_the_report_and_the_card(tmp_path, capsys):
    division = divide(TaskSettings().changed(SMALL | UNSCREENED), source_from_arrays(*blobs()), None, None, "iid", 2)
    summary = run(Scenario(division, ["scale:1"]), tmp_path)
    assert [node.verdicts for node in summary.nodes] == [{"not screened": 2}] * 2
    show_summary(summary)
    shown = capsys.readouterr().out
    assert "Updates  open, not screened" in shown and "Scores   on shared" in shown and "helpful" not in shown.lower()
    assert "They were not screened." in (tmp_path / "MODEL_CARD.md").read_text()
    assert '"verdict":"not screened"' in (report := (tmp_path / "report.html").read_text())
    assert ':"helpful"' not in report


def test_credits_say_so_too_and_an_audit_finds_a_label_that_says_otherwise(tmp_path):
    standing = Standing(tmp_path, 2)
    try:
        client = standing.client()
        draft = client.draft(standing.settings(UNSCREENED))
        for label in (draft.label, draft.label.model_copy(update={"screened": True})):
            client.group(number := client.open(replace(draft, label=label)))
            client.wait(number)

        def ask(*words):
            return CliRunner().invoke(app, [*words, "--consortium", str(standing.file)])

        assert "Not screened" in ask("credits", "1").stdout
        assert [list(node["verdicts"]) for node in json.loads(ask("credits", "1", "--json").stdout)] == [
            ["not screened"]
        ] * 2
        assert "differ on whether updates are screened" in ask("audit", "2", "--json").stdout
    finally:
        standing.close()
