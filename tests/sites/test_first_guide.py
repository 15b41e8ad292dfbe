"""Sites that open ports, carry their cards by hand, and run each daemon themselves."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.sites.following import SITES, Reader, accuracy, write_rows


@pytest.mark.long
@pytest.mark.timeout(600)
def test_the_first_guide_still_leads_to_a_model_and_its_sites_can_then_close_their_ports(tmp_path):
    with closing(Reader(Path(__file__).with_name("first_guide.md"), tmp_path)) as reader:
        alpha, beta, gamma = reader.homes.values()
        for seed, home in enumerate((alpha, beta, gamma)):
            write_rows(home / "machines.csv", seed, 1500)
        write_rows(beta / "validation.csv", 3)
        truth = write_rows(beta / "new.csv", 4)

        for block in reader.blocks:
            reader.follow(block)

        assert accuracy(beta / "predictions.csv", truth) > 0.9
        assert json.loads((gamma / "consortium.json").read_text())["rpc"] == "https://192.0.2.1:8545"
        credits = json.loads(reader.ask("gamma", "bgfl credits 1 --json"))
        assert {each["name"] for each in credits if {"helpful", "neutral"} & each["verdicts"].keys()} == set(SITES)

        answer = reader.ask("gamma", "python -c \"import socket; socket.create_connection(('192.0.2.2', 5001))\"", 1)
        assert "Connection refused" in answer, "a site's Kubo takes commands from that site alone"
        passwords = [(home / "password").read_text().strip() for home in (alpha, beta, gamma)]
        assert not any(word in terminal.output() for word in passwords for terminal in reader.terminals)

        reader.stop_all()
        close_the_ports(reader)
        assert json.loads(reader.ask("beta", "bgfl publish task.toml --wait --json 2> /dev/null"))["nodes"] == 3

        reader.ask("alpha", "bgfl consortium revoke gamma --key admin.json")
        revoked = reader.left_running.pop(("gamma", "site"))
        assert revoked.wait() == 2 and "revoked" in revoked.output()
        reader.stop_all()


def close_the_ports(reader):
    """As docs/upgrading.md says."""
    reader.leave_running(["alpha"], "bgfl consortium host 192.0.2.1 --key admin.json --relay-port 4002")
    for name in ("beta", "gamma"):
        reader.lan.machines[name].drop_incoming_connections()
        reader.ask(name, "sed -i -E '/^(host|port|endpoint) /d' site.toml")
    reader.follow("# On every site\nbgfl join INVITATION")
    reader.leave_running(SITES, "bgfl site")
