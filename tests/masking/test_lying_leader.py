"""Whatever a leader tells whom, no member's update comes out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bgfl.protocol.masking.messages import Prompt
from tests.masking.group import MANIFEST, Group, correlation, stripped, tensors

SEATS = (1, 2, 3, 4, 5)


def prompt(phase, after=None, **contents):
    return Prompt(phase=phase, group=1, turn=1, previous=after and after.digest, **contents)


def read_out(group):
    mask = prompt("mask", offers=group.offers)
    digests = {reply.answer.message.seat: reply.answer.message.digest for reply in group.ask(mask, SEATS)}
    group.ask(read := prompt("read", mask, digests=digests), SEATS)
    return mask, read


def try_to_open(group, read, cell_told):
    """Tells each seat its own cell, and shows it every agreement that it got. Returns the seats that opened."""
    told = {seat: prompt("agree", read, cells=(tuple(sorted(cell)),)) for seat, cell in cell_told.items()}
    agreed = tuple(reply.answer for seat in told for reply in group.ask(told[seat], [seat]))
    return [seat for seat in told if group.ask(prompt("open", told[seat], shown=agreed), [seat])]


def worst_leak(group, mask):
    uploads = {answer.seat: upload for _, answer, upload in group.heard if upload}
    guesses = {seat: stripped(group.context.ring, group.heard, each, seat, mask) for seat, each in uploads.items()}
    return max(correlation(MANIFEST, guess, group.changes[seat]) for seat, guess in guesses.items())


@pytest.fixture
def group():
    return Group([tensors(seat) for seat in SEATS])


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.sets(st.sampled_from(SEATS), min_size=1), min_size=2, max_size=2), min_size=1, max_size=2),
    st.data(),
)
def test_no_story_of_who_is_absent_told_once_or_twice_uncovers_an_update(stories, data):
    group = Group([tensors(seat) for seat in SEATS])
    mask, read = read_out(group)
    for cells in stories:
        try_to_open(group, read, {seat: data.draw(st.sampled_from(cells)) for seat in SEATS})
    assert worst_leak(group, mask) < 6


def test_the_same_search_finds_the_update_of_a_member_that_opens_without_agreement(group):
    mask, read = read_out(group)
    group.shares[1]._shown = lambda _: dict.fromkeys(SEATS)
    assert try_to_open(group, read, {1: SEATS} | dict.fromkeys(SEATS[1:], SEATS[1:])) == list(SEATS)
    assert worst_leak(group, mask) > 70


def test_a_member_that_the_others_were_told_is_absent_does_not_open(group):
    assert try_to_open(group, read_out(group)[1], {1: SEATS} | dict.fromkeys(SEATS[1:], SEATS[1:])) == list(SEATS[1:])


def test_nobody_opens_a_second_sum(group):
    _, read = read_out(group)
    assert try_to_open(group, read, dict.fromkeys(SEATS, SEATS)) == list(SEATS)
    assert try_to_open(group, read, dict.fromkeys(SEATS[1:], SEATS[1:])) == []
    assert group.ask(prompt("mask", offers={seat: group.offers[seat] for seat in SEATS[1:]}), SEATS[1:]) == []


@pytest.mark.parametrize(("cell", "organisations"), [((1, 2), None), ((1, 2, 3, 4), {3: 1, 4: 2})])
def test_nobody_opens_a_sum_of_two_organisations(cell, organisations):
    group = Group([tensors(seat) for seat in SEATS], organisations=organisations)
    assert try_to_open(group, read_out(group)[1], dict.fromkeys(cell, cell)) == []


def test_a_leader_that_cries_foul_is_shown_no_key(group):
    mask, read = read_out(group)
    try_to_open(group, read, dict.fromkeys(SEATS, SEATS))
    account = prompt("account", group.heard[-1][0], mismatches=dict.fromkeys(SEATS, 0))
    accounts = tuple(reply.answer for reply in group.ask(account, SEATS))
    proofs = group.ask(prompt("prove", account, shown=accounts), SEATS)
    assert [reply.answer.message.secrets for reply in proofs] == [{}] * len(SEATS)
    assert worst_leak(group, mask) < 6
