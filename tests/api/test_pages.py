"""What the pages say about each state of a task, and how they hold up in daily use."""

import re
import signal
import subprocess
from contextlib import closing

import pytest
from playwright.sync_api import expect

from benchmarks.puppets import Puppets
from bgfl import Client
from bgfl.api.run_facts import Baselines, Confusion, Residuals
from bgfl.chain.state import Outcome
from tests.api.browsing import PHONE, card, excuse_failed_requests, figure, go, is_chromium, report_of, rows, visit
from tests.api.serving import TOKEN, Served
from tests.harness import ROOT, command

MARKUP = "</script><img src=x onerror=document.body.remove()>"
LONG_REASON = "the record claims a weight that the updates in it do not add up to, " * 3


@pytest.fixture(scope="module")
def busy(puppets):
    """A task whose first submission was refused, and which then made 24 versions."""
    number = puppets.start_task(2, name="A task whose name is much too long for one line of a phone's screen")
    puppets.submit(Outcome.REFUSED, LONG_REASON)
    for _ in range(24):
        puppets.submit()
    return number


def plot(page, name):
    """The plotting area, and the point at a share of its width."""
    area = card(page, name).locator(".u-over")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    return lambda share: (box["x"] + share * box["width"], box["y"] + box["height"] / 2)


def zoom(page, name, start, end):
    at = plot(page, name)
    page.mouse.move(*at(start))
    page.mouse.down()
    page.mouse.move(*at(end), steps=3)
    page.mouse.up()
    expect(card(page, name).get_by_role("button", name="Zoom out")).to_be_visible()


def expect_first_version(page, pattern):
    page.mouse.move(*plot(page, "Score")(0.005), steps=2)
    expect(card(page, "Score").locator(".caption")).to_have_text(re.compile(f"^Version {pattern}:"))


def test_refused_and_expired_submissions_a_replaced_leader_and_merged_groups(puppets, stage, page):
    number = puppets.start_task(3)
    puppets.submit()
    puppets.submit(Outcome.REFUSED, "a wrong average")
    puppets.submit(Outcome.EXPIRED, "the record is missing")
    puppets.submit()
    group = max(puppets.task.groups.values(), key=lambda group: len(group.members))
    leader = stage.get(f"/tasks/{number}")["groups"][group.number - 1]["leader"]["name"]
    puppets.unseat_leader(group.number)
    visit(page, stage, f"/tasks/{number}")
    outcomes = [(row[3], row[4]) for row in rows(page, "Submissions")]
    assert outcomes == [("accepted", "2"), ("expired", "–"), ("refused", "–"), ("accepted", "1")]
    expect(card(page, "Timeline")).to_contain_text(f"{leader} was replaced as leader of group {group.number}")
    leaving = len(group.members)
    puppets.disband(group.number)
    expect(card(page, "Timeline")).to_contain_text(f"and was merged into group {group.merged_into}")
    expect(page.locator(".tile", has_text="Nodes")).to_contain_text("in 2 groups")
    assert [row[1] for row in rows(page, "Nodes")].count("left") == leaving
    for submission, word, reason in [(2, "refused", "a wrong average"), (3, "expired", "the record is missing")]:
        go(page, f"/tasks/{number}/submissions/{submission}")
        expect(page.locator("h1")).to_have_text(f"Submission {submission}{word}")
        assert {(row[1], row[3]) for row in rows(page, "Votes")} == {(word, reason)}
    go(page, f"/tasks/{number}/versions/2")
    expect(card(page, "Origin")).to_contain_text("Added on top ofversion 1")


def test_a_private_task_shows_its_guarantee(puppets, stage, page):
    number = puppets.open_task(1, **{"privacy.epsilon": 3})
    visit(page, stage, f"/tasks/{number}")
    expect(page.locator(".tile", has_text="Privacy")).to_contain_text(re.compile("ε 3.*δ 0.00001"))


def test_a_failed_task_gives_its_cause_first_and_reputation_follows_the_printed_rule(puppets, stage, page):
    number = puppets.start_task(1, **{"stop.rounds": 2})
    puppets.submit(weight=0)
    puppets.submit(weight=0)
    visit(page, stage, f"/tasks/{number}")
    first = page.get_by_role("region").first
    expect(first).to_contain_text("Why it failed")
    expect(first).to_contain_text("2 submissions passed the vote, but gave no update any weight.")
    assert [row[3] for row in rows(page, "Submissions")] == ["nothing kept"] * 2
    expect(page.locator(".empty")).to_have_count(0)

    card(page, "Nodes").get_by_role("link").first.click()
    expect(card(page, "Standing")).to_contain_text("only if it has made a version and its credit follows verdicts")
    latest = rows(page, "Its tasks")[:5]
    assert (latest[0][0], latest[0][3]) == (str(number), "0")
    rules = {row[0]: stage.get(f"/tasks/{row[0]}/specification")["settings"]["credit"] for row in latest}
    credits = [0.5, *(float(row[4]) for row in latest if row[3] != "0" and rules[row[0]] == "verdicts")]
    reputation = float(card(page, "Standing").locator("dd").first.inner_text())
    assert reputation == pytest.approx(sum(credits) / len(credits), abs=0.001)

    unwanted = puppets.open_task(1)
    puppets.decline(unwanted, "it has no such dataset")
    go(page, f"/tasks/{unwanted}")
    expect(first).to_contain_text("8 nodes did not take part: “it has no such dataset”")
    expect(page.locator(".empty")).to_have_count(0)


def test_updates_that_nobody_screened_are_never_called_helpful(puppets, stage, page):
    number = puppets.start_task(1, strategy="fedavg")
    puppets.submit()
    puppets.submit()
    for path, name in [(f"/tasks/{number}", "Nodes"), (f"/tasks/{number}/versions/1", "Members' updates")]:
        visit(page, stage, path)
        expect(card(page, name)).to_contain_text("not screened", ignore_case=True)
        expect(page.locator("main")).not_to_contain_text("helpful", ignore_case=True)
    first = card(page, "Members' updates").locator("tr", has_text="not screened").first
    first.get_by_role("link").click()
    assert "not screened" in rows(page, "Its tasks")[0][5]
    assert rows(page, "Its updates")[1][:3] == [str(number), "1", "not screened"]
    moves = [row[4] for row in rows(page, "Why it moved") if row[0] == str(number)]
    assert moves == ["Its first credit, from its rows and compute"]


def test_tasks_are_ranked_with_the_settings_in_which_they_differ(puppets, stage, page):
    dataset = f"sweep-{len(puppets.client.tasks())}"
    for rate, score in [(0.1, 0.3), (0.01, 0.1), (0.001, 0.2)]:
        changes = {"dataset": dataset, "data.kind": "regression", "training.learning_rate": rate}
        puppets.start_task(1, **changes)
        puppets.submit(score=score)
    visit(page, stage, "/compare")
    name = f"Predicting a quantity in “{dataset}”, by RMSE"
    assert [(row[2], *row[8:]) for row in rows(page, name)] == [
        ("0.1000", "0.01"),
        ("0.2000", "0.001"),
        ("0.3000", "0.1"),
    ]
    expect(card(page, name).locator("th").last).to_have_text("training.learning_rate")
    expect(card(page, name)).to_contain_text("lower is better")


def test_a_page_does_without_ipfs_and_completes_itself_when_it_is_back(puppets, stage, page):
    number = puppets.open_task(1)
    ipfs = puppets.network.kubos[0]
    ipfs.stop()
    try:
        visit(page, stage, f"/tasks/{number}")
        expect(card(page, "What it predicts")).to_contain_text("IPFS has not supplied")
    finally:
        ipfs.start()
    puppets.client.cancel(number)
    expect(card(page, "What it predicts")).to_contain_text("Arrays of 2 numbers")


def test_tiny_values_fit_their_axis(puppets, stage, page):
    number = puppets.start_task(1, **{"data.kind": "regression"})
    for score in (1.25e-5, 1.21e-5):
        puppets.submit(score=score)
    page.add_init_script("""{
        const { fillText } = CanvasRenderingContext2D.prototype;
        window.labels = new Map();
        CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
            if (this.textAlign === "right") labels.set(text, x - this.measureText(text).width);
            fillText.call(this, text, x, y);
        };
    }""")
    visit(page, stage, f"/tasks/{number}")
    expect(figure(page, "Best RMSE")).to_have_text("1.210e-5")
    left_edges = page.evaluate("Object.fromEntries(labels)")
    assert sum(label.endswith("e-5") for label in left_edges) > 1 and min(left_edges.values()) >= 0


def test_a_live_update_loses_neither_a_click_nor_the_focus(puppets, stage, page):
    number = puppets.start_task(2)
    for _ in range(10):
        puppets.submit()
    visit(page, stage, f"/tasks/{number}")
    oldest = card(page, "Submissions").locator(f"a[href='#/tasks/{number}/submissions/1']")
    oldest.focus()
    puppets.submit()
    expect(figure(page, "Versions")).to_have_text("11")
    expect(oldest).to_be_focused()

    card(page, "Best so far").get_by_role("link", name="Version 11").hover()
    page.mouse.down()
    with page.expect_response(lambda response: "/costs" in response.url):
        puppets.submit(score=1)
    page.mouse.up()
    expect(page.locator("h1 bdi")).to_have_text("Version 11")


def test_seven_tabs_all_load(stage, page, busy):
    for tab in [page, *(page.context.new_page() for _ in range(6))]:
        visit(tab, stage, "/nodes")
        expect(tab.locator("#connection")).to_have_text("live")


def test_a_chart_zooms_and_opens_a_page_only_by_its_link(stage, page, busy):
    visit(page, stage, f"/tasks/{busy}")
    address = page.url
    zoom(page, "Score", 0.5, 0.9)
    expect_first_version(page, "1[23]")
    if is_chromium(page):
        page.mouse.dblclick(*plot(page, "Score")(0.5))
    else:  # Playwright's double click reaches Firefox as two single ones
        card(page, "Score").locator(".u-over").dispatch_event("dblclick")
    expect_first_version(page, "1")
    page.mouse.click(*plot(page, "Score")(0.5), button="right")
    page.mouse.click(*plot(page, "Score")(0.995))
    assert page.url == address
    card(page, "Score").get_by_role("link", name="Open").click()
    expect(page.locator("h1 bdi")).to_have_text("Version 24")


def test_back_returns_to_the_same_place(stage, page, busy):
    visit(page, stage, f"/tasks/{busy}")
    zoom(page, "Score", 0.5, 0.9)
    card(page, "Submissions").get_by_role("button", name="Next").click()
    shown, scrolled = rows(page, "Submissions"), page.evaluate("scrollY")
    assert shown[0][0] == "15" and scrolled > 500
    card(page, "Submissions").get_by_role("link", name="9", exact=True).first.click()
    expect(card(page, "Origin")).to_be_visible()
    page.go_back()
    assert rows(page, "Submissions") == shown
    page.wait_for_function("scrolled => scrollY === scrolled", arg=scrolled)
    expect_first_version(page, "1[23]")


def test_nothing_is_cut_off_on_a_phone_and_a_tap_reads_a_chart(puppets, stage, page, busy):
    page.set_viewport_size(PHONE)
    node = f"/nodes/{stage.get('/nodes')['items'][0]['address']}"
    for path in ("/tasks", "/compare", "/nodes", node, f"/tasks/{busy}/submissions/1", f"/tasks/{busy}"):
        page.goto("about:blank")
        visit(page, stage, path)
        cut_off = page.locator("html, .scroll, td, dd").evaluate_all(
            "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent)"
        )
        assert not cut_off, path
    tap = page.touchscreen.tap if is_chromium(page) else page.mouse.click  # Playwright cannot tap in Firefox
    tap(*plot(page, "Score")(0.995))
    expect(card(page, "Score").locator(".caption")).to_have_text(re.compile("^Version 24: .* Open$"))
    assert page.url.endswith(f"/tasks/{busy}")


def test_an_error_page_has_its_own_title(stage, page, busy):
    visit(page, stage, f"/tasks/{busy}")
    for path, words in [("/tasks/99999", "There is no task 99999"), ("/elsewhere", "There is no such page")]:
        go(page, path)
        expect(page.get_by_text(words)).to_be_visible()
        expect(page).to_have_title("Not found · BGFL")
    excuse_failed_requests(page)


def test_a_cancellation_that_was_sent_cannot_seem_to_be_withdrawn(puppets, stage, page):
    number, held = puppets.start_task(1), []
    visit(page, stage, f"/tasks/{number}")
    page.route("**/cancel", lambda route: held.append(route))
    page.get_by_role("button", name="Cancel task").click()
    expect(page.get_by_role("dialog")).to_contain_text("serve.token")
    page.get_by_role("button", name="Go back").click()
    expect(page.get_by_role("button", name="Cancel task")).to_be_focused()
    page.get_by_role("button", name="Cancel task").click()
    page.get_by_label("token").fill(TOKEN)
    page.get_by_role("button", name="Cancel the task").click()
    expect(page.get_by_role("button", name="Go back")).to_be_disabled()
    for _ in range(2):
        page.keyboard.press("Escape")
    expect(page.get_by_text("cannot be withdrawn")).to_be_visible()
    (request,) = held
    request.continue_()
    expect(page.locator("h1 .badge")).to_have_text("cancelled")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_report_has_every_test_metric_the_errors_and_the_baselines(puppets, page, busy, tmp_path):
    test = {"accuracy": 0.8736, "f1": 0.37, "loss": 0.5}
    errors = Confusion(classes=["no", MARKUP], counts=[[90, 2], [7, 1]])
    report = report_of(puppets, busy, tmp_path / "report.html", test=test, errors=errors)
    alone = {"site-a": {"accuracy": 0.9, "f1": 0.1}, "site-b": {"accuracy": 0.7, "f1": 0.2}}
    report.add_baselines(Baselines(alone=alone, federation=test, pooled={"accuracy": 0.95, "f1": 0.4}))
    page.goto(report.path.as_uri())
    expect(page.locator(".tile", has_text="Test F1")).to_contain_text("0.3700higher is better")
    expect(page.locator(".tile", has_text="Test loss")).to_contain_text("0.5000lower is better")
    assert rows(page, "Confusion matrix") == [["no", "90", "2"], [MARKUP, "7", "1"]]
    expect(card(page, "Did federating pay?")).to_contain_text("beat training alone for 1 of 2 sites")
    assert ["site-b alone", "0.7000", "0.2000"] in rows(page, "Did federating pay?")


def test_a_report_works_in_a_sandboxed_frame(puppets, page, busy, tmp_path):
    errors = Residuals(predicted=(1, 9), reach=2, counts=[[0, 3, 1], [2, 0, 0]])
    report = report_of(puppets, busy, tmp_path / "report.html", errors=errors)
    page.set_content("<iframe sandbox=allow-scripts width=1200 height=700></iframe>")
    page.locator("iframe").evaluate("(frame, text) => { frame.srcdoc = text }", report.path.read_text("utf-8"))
    frame = page.frame_locator("iframe")
    expect(card(frame, "Residuals").locator("circle")).to_have_count(3)
    frame.get_by_role("button", name="Dark").click()
    expect(frame.locator("html")).to_have_attribute("data-theme", "dark")
    card(frame, "Best so far").get_by_role("link").click()
    expect(card(frame, "Origin")).to_be_visible()


def test_a_report_prints_whole_and_in_dark_ink(puppets, page, busy, tmp_path):
    if not is_chromium(page):
        pytest.skip("Firefox prints a copy of the page, which no script can measure")
    page.emulate_media(color_scheme="dark")
    page.goto(report_of(puppets, busy, tmp_path / "report.html").path.as_uri())
    zoom(page, "Score", 0.2, 0.5)
    page.evaluate("""() => matchMedia("print").addEventListener("change", ({ matches }) => {
        if (!matches) return;
        const right = (element) => element.getBoundingClientRect().right;
        const { data } = document.querySelector("canvas").getContext("2d").getImageData(0, 0, 2000, 600);
        const figures = [...document.querySelectorAll("canvas, table")];
        window.printed = {
            ink: getComputedStyle(document.body).color,
            rows: document.querySelectorAll("[aria-label=Submissions] tbody tr").length,
            overhangs: figures.map((figure) => right(figure) - right(figure.closest(".card"))),
            bestIsDrawn: data.some((red, at) => red === 0 && data[at + 1] === 120 && data[at + 2] === 90),
        };
    })""")
    page.pdf(format="A4")
    printed = page.evaluate("printed")
    assert (printed["ink"], printed["rows"], printed["bestIsDrawn"]) == ("rgb(27, 38, 49)", 25, True)
    assert len(printed["overhangs"]) == 5 and max(printed["overhangs"]) < 0
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_report_is_ready_to_print_as_soon_as_it_has_been_told(puppets, page, busy, tmp_path):
    """Firefox copies the page once this event has been handled."""
    page.goto(report_of(puppets, busy, tmp_path / "report.html").path.as_uri())
    page.get_by_role("button", name="Dark").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    widths = page.evaluate("""() => {
        dispatchEvent(new Event("beforeprint"));
        return [...document.querySelectorAll("canvas")].map((canvas) => canvas.width);
    }""")
    assert widths == [680] * 3 and len(rows(page, "Submissions")) == 25
    expect(page.locator("html")).to_have_attribute("data-theme", "light")


def test_a_paused_or_stopped_server_shows_a_banner_in_view(puppets, page, busy, tmp_path):
    puppets.connection.save(tmp_path / "site.json")
    arguments = command(
        "serve", "--port", 0, "--token-file", tmp_path / "token", "--consortium", tmp_path / "site.json"
    )
    with subprocess.Popen(arguments, env={"PYTHONPATH": str(ROOT)}, stderr=subprocess.PIPE, text=True) as server:
        try:
            page.goto(re.search(r"http://\S+", server.stderr.readline())[0] + f"#/tasks/{busy}")
            card(page, "Submissions").scroll_into_view_if_needed()
            server.send_signal(signal.SIGSTOP)
            expect(page.locator("#banner")).to_contain_text("The server does not answer")
            expect(page.locator("#banner")).to_be_in_viewport()
            server.send_signal(signal.SIGCONT)
            expect(page.locator("#banner")).to_be_hidden()
        finally:
            server.kill()
    expect(page.locator("#banner")).to_contain_text("The server cannot be reached")
    expect(page.locator("#banner")).to_be_in_viewport()
    page.goto("about:blank")
    excuse_failed_requests(page)


def test_a_fresh_chain_on_the_same_port_replaces_all_and_other_peoples_text_stays_text(puppets, page, busy, tmp_path):
    with closing(Puppets(tmp_path, [MARKUP, "b", "c"])) as fresh:
        with Served(Client(puppets.connection)) as old:
            page.goto(f"{old.url}/#/tasks/{busy}")
            expect(figure(page, "Versions")).to_have_text("24")
            for _ in range(busy - 1):
                fresh.open_task(1)
            fresh.start_task(1, name=MARKUP, description=MARKUP)
            fresh.submit(Outcome.REFUSED, MARKUP)
            fresh.submit(score=0.125)
        with Served(Client(fresh.connection), port=int(old.url.rpartition(":")[2])):
            expect(page.locator("h1 bdi")).to_have_text(MARKUP)
            assert [(row[3], row[5]) for row in rows(page, "Submissions")] == [("accepted", "0.1250"), ("refused", "–")]
            go(page, f"/tasks/{busy}/submissions/1")
            assert {row[3] for row in rows(page, "Votes")} == {MARKUP}
            fresh.network.chain.stop()
            expect(page.locator("#connection")).to_have_text("chain down")
            fresh.network.chain.start()
            expect(page.locator("#connection")).to_have_text("live")
            page.goto(report_of(fresh, busy, tmp_path / "report.html").path.as_uri())
    expect(page.locator("h1 bdi")).to_have_text(MARKUP)
    assert not page.locator("img").count()
    excuse_failed_requests(page)
