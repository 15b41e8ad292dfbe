import pytest

from bgfl.client.lookup import NoAccessError
from bgfl.keys.identity import Identity
from bgfl.keys.keystore import save_identity
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.publisher import seating
from tests.publisher.standing import Standing


@pytest.fixture(scope="module")
def standing(tmp_path_factory):
    consortium = Standing(tmp_path_factory.mktemp("office"), 4, settings={"groups.count": 2})
    yield consortium
    consortium.close()


def test_reputation_from_one_task_counts_toward_r_in_the_next(standing):
    client = standing.client()
    demanding = standing.settings({"selection.reputation": 0.51})
    refused = client.status(client.publish(demanding))
    assert refused.state == "failed" and ["reputation" in node.reason for node in refused.left_out] == [True] * 4
    client.wait(client.publish(standing.task_file))
    assert client.wait(client.publish(demanding)).state == "finished"


def test_a_key_file_is_opened_only_when_it_is_needed(standing, tmp_path):
    save_identity(tmp_path / "key", standing.chain.identity, "open sesame")
    assert len(standing.client(key=tmp_path / "key", password="wrong").nodes()) == 4
    opened = standing.client(key=tmp_path / "key", password="open sesame")
    assert opened.identity.address == standing.chain.identity.address


def test_only_the_publisher_cancels_and_only_key_holders_export(standing, tmp_path):
    client, stranger = standing.client(), standing.client(key=Identity())
    number = client.publish(standing.settings({"stop.rounds": 100_000}))
    running = client.status(number)
    assert running.state == "running" and running.versions >= 1 and running.waiting
    with pytest.raises(NoAccessError, match="only its publisher"):
        stranger.cancel(number)
    assert client.cancel(number).state == "cancelled"
    with pytest.raises(NoAccessError, match="lacks the task's key"):
        stranger.export(number, tmp_path)
    assert stranger.submission(number, 1).record_unread and not client.submission(number, 1).record_unread
    assert standing.client(key=standing.nodes[0].identity).export(number, tmp_path).best
    with pytest.raises(InputError, match="another task's model"):
        client.export(client.publish(standing.task_file), tmp_path)


def test_grouping_that_stopped_between_two_batches_is_completed(standing, monkeypatch):
    client = standing.client()
    number = client.open(client.draft(standing.settings({"groups.count": 2})))
    form_groups = type(standing.chain).form_groups

    def first_batch_only(chain, *arguments, last):
        if last:
            raise KeyboardInterrupt
        form_groups(chain, *arguments, last=last)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(seating, "_SEATS_PER_TRANSACTION", 1)
        patch.setattr(type(standing.chain), "form_groups", first_batch_only)
        client.group(number)
    half = client.status(number)
    assert (half.state, len(half.groups), half.waiting[0].what) == ("open", 1, "grouping")
    whole = standing.client().start(number)
    assert (whole.nodes, len(whole.groups)) == (4, 2)
    assert client.wait(number).state == "finished"


@pytest.mark.parametrize("groups", [1, 4], ids=["one group", "lone members, whose update is their group's change"])
def test_pruning_leaves_all_that_versions_and_a_running_task_need(standing, groups):
    client = standing.client()
    number = client.publish(standing.settings({"groups.count": groups, "stop.rounds": 100_000, "step.count": 1}))
    standing.task = task = standing.chain.reader.refresh().task(number)
    standing.wait(lambda: task.head.number > 10)
    old = client.prunable(number)
    client.prune(old)
    pruned_at = client.status(number).versions
    standing.wait(lambda: task.head.number > pruned_at + 4)
    client.cancel(number)
    assert {submission.outcome.name for submission in task.submissions if submission.decided} == {"ACCEPTED"}
    assert standing.audit(updates=False).passed
    assert "from the members' updates" in client.verify(number, pruned_at), "it was checked before it was pruned"
    assert bool(old.updates) == (groups == 1)
    for cid in old.updates[:3]:
        with pytest.raises(UnavailableError):
            client.kubo.cat(cid, 10**6, timeout=0.05)
