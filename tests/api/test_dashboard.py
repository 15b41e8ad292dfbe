"""The dashboard and the report of tasks that real nodes train."""

import re
import zipfile

from playwright.sync_api import expect

from bgfl.api.report import RunFacts, write_report
from tests.api.browsing import card, excuse_failed_requests, figure, is_chromium, rows
from tests.api.serving import TOKEN


def check_task_page(page, api):
    task, credits = api.get("/tasks/1"), api.get("/tasks/1/credits")["items"]
    expect(figure(page, "Best accuracy")).to_have_text(f"{task['best_score']:#.4g}")
    expect(figure(page, "Versions")).to_have_text(str(task["versions"]))
    shown = {name: (float(credit), int(harmful)) for name, _, credit, *_, harmful, _ in rows(page, "Nodes")}
    assert shown.keys() == {node["name"] for node in credits} and shown["node-02"][1] > 0
    for node in credits:
        assert abs(shown[node["name"]][0] - node["credit"]) <= 0.0005001
        assert shown[node["name"]][1] == node["verdicts"].get("harmful", 0)
    assert rows(page, "Not taking part") == [["node-07", "It has no dataset named 'default'"]]
    expect(card(page, "Result")).to_contain_text(f"Version {task['best_version']} of")
    expect(card(page, "Result")).to_contain_text(task["model_cid"])
    specification = api.get("/tasks/1/specification")
    assert specification["target"] == "kind" and specification["columns"] and specification["classes"]
    for words in ("kind", ", ".join(specification["columns"]), ", ".join(specification["classes"])):
        expect(card(page, "What it predicts")).to_contain_text(words)
    expect(page.locator(".map a")).to_have_count(6)
    expect(page.locator(".map a path")).to_have_count(2)
    expect(page.locator("canvas")).to_have_count(3)


def check_attackers_trail(page, api, address):
    """From the task to the attacker, and on to the submission in which it was first found harmful."""
    page.get_by_role("region", name="Nodes", exact=True).get_by_role("link", name="node-02").press("Enter")
    expect(page.locator("h1")).to_have_text("node-02")
    move = next(move for move in api.get(f"/nodes/{address}/credits")["items"] if move["cause"] == "harmful")
    expect(card(page, "Standing")).to_contain_text(re.compile(r"[1-9]\d* of its last \d+ updates got no weight"))
    assert any("no weight" in row[2] and row[3] == "0.0%" and row[4] for row in rows(page, "Its updates"))
    page.evaluate("path => location.hash = path", f"/tasks/1/submissions/{move['submission']}")
    made = api.get(f"/tasks/1/submissions/{move['submission']}")
    ruling = next(member for member in made["verdicts"] if member["address"] == address)["rulings"][0]
    assert ruling["reason"] and ["node-02", "harmful", "0.0%", ruling["reason"]] in rows(page, "Members' updates")
    assert [row[0] for row in rows(page, "Votes")] == [vote["name"] for vote in made["votes"]]
    version = api.get(f"/tasks/1/models/{made['version']}")
    for text in (version["cid"], version["digest"], version["transaction"], f"{version['alpha']:.6f}"):
        expect(page.locator("main")).to_contain_text(text)


def test_the_figures_on_the_page_equal_the_apis(standing, api, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{api.url}/#/tasks/1")
    check_task_page(page, api)
    expect(page.locator(".tile", has_text="Gas")).to_contain_text(
        f"{api.get('/tasks/1/costs')['gas_per_update']:,} an update"
    )
    check_attackers_trail(page, api, standing.nodes[1].address)
    assert all(url.startswith(api.url) for url in asked)


def test_the_report_shows_the_same_with_no_server(standing, api, page, tmp_path):
    attacker, sent = standing.nodes[1].address, {"uplink": 1500, "wide_area": 2_500_000}
    facts = RunFacts(task=1, gas=1, wire_bytes=sent, test={"accuracy": 0.5}, attackers={attacker: "noise"})
    write_report(tmp_path / "report.html", standing.client(), facts)
    page.context.set_offline(True)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((tmp_path / "report.html").as_uri())
    check_task_page(page, api)
    expect(figure(page, "Traffic")).to_have_text("2.5 MB")
    expect(page.get_by_text("attacker: noise")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    check_attackers_trail(page, api, attacker)


def test_a_live_task_grows_without_a_reload_and_obeys_only_the_token(standing, api, page, cancel_leftovers):
    number = standing.client().publish(standing.settings({"groups.count": 2, "stop.rounds": 100_000}))
    page.goto(f"{api.url}/#/tasks/{number}")
    expect(page.get_by_role("region", name="Waiting for")).to_contain_text(re.compile("node-0.* left"))
    expect(figure(page, "Versions")).not_to_have_text(figure(page, "Versions").inner_text())
    page.get_by_role("button", name="Cancel task").press("Enter")
    page.get_by_label("token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That is not the server's token.")).to_be_visible()
    assert api.get(f"/tasks/{number}")["state"] == "running"
    page.get_by_label("token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("h1 .badge")).to_have_text("cancelled")
    task = api.get(f"/tasks/{number}")
    expect(figure(page, "Versions")).to_have_text(f"{task['versions']:,}")
    excuse_failed_requests(page)
    if not is_chromium(page):
        return  # Playwright sees no download in Firefox
    page.get_by_role("button", name="Download model").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download", exact=True).click()
    names = zipfile.ZipFile(download.value.path()).namelist()
    assert f"task-{number}-version-{task['best_version']}/model.safetensors" in names
