"""What the pages say of votes, disputes and the sites' own scores."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from benchmarks.puppets import Puppets
from bgfl import Client
from bgfl.chain.state import Ballot, Outcome, Vote
from tests.api.browsing import card, fact, figure, go, report_of, rows, visit
from tests.api.serving import Served

ORGANISATIONS = {"North", "South", "East", "West", "loner"}


@pytest.fixture(scope="module")
def wards(tmp_path_factory):
    names = ["n1@North", "n2@North", "s1@South", "s2@South", "e1@East", "w1@West", "loner"]
    with closing(Puppets(tmp_path_factory.mktemp("wards"), names)) as puppets:
        yield puppets


@pytest.fixture(scope="module")
def served(wards):
    with Served(Client(wards.connection, key=wards.publisher)) as served:
        yield served


def voters(puppets, poll):
    consortium = puppets.client.reader.state
    return {consortium.organisation_of(puppets.task.seats[seat].account) for seat in poll.votes}


def test_a_result_is_verified_then_disputed_and_then_upheld(wards, served, page):
    number = wards.start_task(2)
    for score in (0.5, 0.6):
        wards.submit(score=score)
    visit(page, served, f"/tasks/{number}")
    expect(fact(page, "Check")).to_have_text(
        "verified 3 of 5 organisations recomputed it and voted for it. Nothing in the task was disputed."
    )
    signers = voters(wards, wards.task.submissions[1].poll)
    assert len(signers) == 3 and signers < ORGANISATIONS
    expect(fact(page, "Accepted by")).to_have_text(", ".join(sorted(signers)))
    expect(fact(page, "Masked")).to_contain_text("No. ")
    expect(fact(page, "Scored on")).to_contain_text("that the publisher shared")
    assert {"n1 of North", "loner"} < {row[0] for row in rows(page, "Nodes")}

    wards.dispute(1, "the average is wrong")
    expect(fact(page, "Check")).to_contain_text("disputed The dispute of submission 1, on which it rests")
    (disputer,) = voters(wards, wards.task.poll)
    assert rows(page, "Disputes")[0][2:] == ["open", "–", "nobody", disputer, "the average is wrong"]
    wards.decide(Vote(Ballot(Outcome.ACCEPTED)))
    expect(fact(page, "Check")).to_contain_text("A majority upheld 1 disputed submission")
    expect(fact(page, "Check").locator(".badge")).to_have_text("verified")

    wards.dispute(2, "so is this one")
    (disputer,) = voters(wards, wards.task.poll)
    wards.client.cancel(number)
    expect(page.locator("h1 .badge")).to_have_text("cancelled")
    expect(fact(page, "Check").locator(".badge")).to_have_text("disputed")
    expect(fact(page, "Opposed by")).to_have_text(disputer)
    assert [row[2] for row in rows(page, "Disputes")] == ["undecided", "upheld"]


def test_an_open_page_drops_the_versions_that_a_dispute_undid(wards, served, page, tmp_path):
    number = wards.start_task(2)
    for score in (0.5, 0.91, 0.92, 0.93):
        wards.submit(score=score)
    visit(page, served, f"/tasks/{number}")
    expect(figure(page, "Best accuracy")).to_have_text("0.9300")
    assert served.get(f"/tasks/{number}/submissions/3")["version"] == 3
    wards.dispute(2, "it is poisoned")
    wards.decide(Vote(Ballot(Outcome.REFUSED), reason="it is poisoned"))
    expect(figure(page, "Best accuracy")).to_have_text("0.5000")
    wards.submit(score=0.6)
    expect(figure(page, "Best accuracy")).to_have_text("0.6000")
    for _ in ("as it followed the task", "as a report"):
        shown = [(row[3], row[5]) for row in rows(page, "Submissions")]
        assert shown == [("accepted", "0.6000"), *[("undone", "–")] * 3, ("accepted", "0.5000")]
        expect(fact(page, "Check")).to_contain_text("Disputes undid 3 versions, on which it does not rest.")
        assert rows(page, "Disputes")[0][2:4] == ["undone", "3 versions"]
        expect(card(page, "Timeline")).not_to_contain_text("was replaced")
        go(page, f"/tasks/{number}/submissions/3")
        expect(page.locator("h1")).to_have_text("Submission 3undone")
        go(page, f"/tasks/{number}/submissions/2")
        assert rows(page, "Disputes")[0][6] == "it is poisoned"
        page.goto(report_of(wards, number, tmp_path / "report.html").path.as_uri())


def test_the_sites_scores_show_as_they_come(wards, served, page):
    number = wards.start_task(1, scored_by="sites", aggregation="masked")
    wards.submit()
    wards.submit()
    visit(page, served, f"/tasks/{number}")
    expect(fact(page, "Masked")).to_contain_text("Yes. ")
    expect(fact(page, "Scored on")).to_contain_text("Each site's own rows")
    expect(card(page, "Score")).to_contain_text("No version has been scored yet")
    wards.report(lambda seat, version: version / 4 + seat / 100, seats=range(1, 7))
    expect(card(page, "Each site's score")).to_contain_text("0.5600")
    assert [row[1:] for row in rows(page, "Each site's score")] == [
        *([f"0.5{seat}00", f"0.0{seat}000"] for seat in range(1, 7)),
        ["–", "–"],
    ]
    expect(card(page, "Score").locator("canvas")).to_be_visible()
    assert rows(page, "Submissions")[0][5] == figure(page, "Sites' accuracy").inner_text() != "–"


def test_the_initial_weights_can_be_the_result(wards, served, page):
    number = wards.start_task(1)
    wards.submit(score=-1)
    visit(page, served, f"/tasks/{number}")
    expect(fact(page, "Check")).to_contain_text("initial weights, on which nobody votes")
    expect(page.get_by_role("button", name="Download model")).to_be_visible()
    assert served.get(f"/tasks/{number}/scores") is None
