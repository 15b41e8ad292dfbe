"""What the audit finds once a committee has failed to."""

import base64

import pytest

from bgfl.audit.auditing import audit
from bgfl.chain import history
from bgfl.protocol.cid import cid_to_hash
from bgfl.publisher.pruning import prunable
from tests.system.dishonest import CHEAT, FOREIGN


def run(trial, settings):
    """Until the cheat has had two turns."""
    task = trial.start_task({"stop.rounds": 1000, **settings})
    trial.wait(lambda: task.groups[1].turn.number > 2)
    trial.chain.cancel(task.number)
    return trial.finish()


def block_file(trial, cid):
    name = base64.b32encode(b"\x12\x20" + cid_to_hash(cid)).decode().rstrip("=")
    return next(trial.network.kubos[0].repo.glob(f"blocks/*/{name}.data"))


@pytest.mark.parametrize(
    ("fault", "settings", "reason"),
    [
        ("poisons the model", {}, "not the average"),
        ("forges an update", {}, "is not signed by"),
        ("invents losses", {}, "loss 1 is not what the updates give"),
        ("breaks the ledger", {}, "does not link"),
        ("replays an old step", {"screening": False}, "is replayed from turn 1"),
    ],
)
def test_a_leader_whom_a_colluding_majority_let_through_is_named(cheats, fault, settings, reason):
    task = run(cheats, {"name": fault, "description": "accepts everything", **settings})
    finding = cheats.audit().finding
    turn = task.submissions[finding.submission - 1].turn
    assert reason in finding.fault and (turn.group, turn.number) == (1, 1 + ("replays" in fault))
    assert finding.signers[task.seats[CHEAT].account] == "leader" and "voter" in finding.signers.values()


@pytest.mark.parametrize(
    ("collusion", "reason"),
    [
        ("votes for a wrong model", "is not version 0 merged with the group's model"),
        ("inflates the score", "its accuracy is recorded as"),
        ("refuses everything", "was refused, but has no fault"),
    ],
)
def test_a_majority_that_wronged_an_honest_leader_is_named(cheats, collusion, reason):
    cheats.start_task({"description": collusion, "stop.rounds": 1})
    task, finding = cheats.finish(), cheats.audit().finding
    assert finding.submission == 1 and reason in finding.fault
    assert finding.signers == {task.seats[seat].account: "voter" for seat in task.submissions[0].votes}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("nudges the average", "not the average"),
        ("invents a verdict", "is recorded as harmful"),
        ("invents losses", "loss 1"),
        ("swaps an update", "seat 2 signed"),
    ],
)
def test_what_light_verification_lets_through_is_found(cheats, fault, reason):
    task = run(cheats, {"name": fault, "verify": "light"})
    assert all(seat.may_lead for seat in task.seats.values())
    assert reason in cheats.audit().finding.fault
    shallow = cheats.audit(updates=False)
    assert shallow.passed and "members' updates" in shallow.unchecked[0]


def test_a_leader_cannot_have_another_tasks_file_pruned(cheats):
    task = run(cheats, {"name": "names a foreign file", "verify": "light"})
    foreign = cheats.members.kubo.add(FOREIGN)
    first = next(each for each in task.submissions if each.turn.leader == CHEAT)
    honest, named = (entry.update.cid for entry in cheats.store().record(first.record).entries)
    updates = prunable(cheats.chain.reader, task, cheats.store).updates
    assert named == foreign and foreign not in updates and honest in updates


def test_a_damaged_or_missing_block_is_found(cheats):
    cheats.start_task({"stop.rounds": 1, "vote.fetch": 1, "screening": False})
    task = cheats.finish()
    assert cheats.audit().passed
    second = task.submissions[1]
    update = cheats.store().record(second.record).entries[0].update.cid
    for cid, damage in [(task.versions[2].model.cid, b"damaged"), (update, None), (second.record, b"damaged")]:
        path = block_file(cheats, cid)
        intact = path.read_bytes()
        path.write_bytes(intact[: -len(damage)] + damage) if damage else path.unlink()
        finding = cheats.audit().finding
        path.write_bytes(intact)
        assert finding.submission == 2 and "missing or damaged" in finding.fault and cid in finding.fault


def test_without_the_key_the_chain_alone_is_checked_and_the_report_says_so(cheats, monkeypatch):
    cheats.start_task({"stop.rounds": 1})
    number, read = cheats.finish().number, history._event

    def keyless():
        return audit(cheats.network.connection, number, lambda _: None)

    report = keyless()
    assert report.passed and not report.with_key and "need the task's key" in report.unchecked[0]
    assert report.checked["mixing weights"] >= 3 and "signatures" not in report.checked

    # What a chain with other contracts than BGFL's might emit.
    for name, field, alter, reason in [
        ("Proposed", "alpha", lambda alpha: alpha + 1, "the mixing weight"),
        ("Accepted", "credits", lambda credits: [credits[0] + 1, *credits[1:]], "the credit of seat"),
        ("Accepted", "score", lambda score: score + 1, "the score"),
        ("Accepted", "model", lambda model: model | {"digest": bytes(32)}, "whether a majority voted"),
        ("TurnOpened", "leader", lambda leader: leader + 1, "the leader of group 1"),
    ]:

        def altered(log, version, name=name, field=field, alter=alter):
            event = read(log, version)
            if (event.name, event.task) == (name, number):
                event.fields[field] = alter(event[field])
            return event

        monkeypatch.setattr(history, "_event", altered)
        assert keyless().finding.fault.startswith(reason)
