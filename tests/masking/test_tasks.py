"""Masked tasks on a real chain and IPFS."""

import contextlib
import pickle
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from bgfl.chain.state import State
from bgfl.data.sources import source_from_arrays
from bgfl.leader.leading import Leader
from bgfl.node.links import HttpLink
from bgfl.node.parts import NodeParts
from bgfl.node.site import Dataset
from bgfl.protocol import codecs
from bgfl.protocol.errors import InputError
from bgfl.protocol.masking.messages import Prompt
from bgfl.protocol.masking.ring import Ring
from bgfl.protocol.screening.measures import parameters_of
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.task import code_digest
from bgfl.protocol.verdicts import Verdict
from bgfl.testbed.faults.attacks import ATTACKS
from tests.harness import bgfl, bgfl_json, blobs
from tests.masking.group import correlation, stripped

MASKED = {"aggregation": "masked", "model.hidden": [64, 64], "step.silence": 30}


def note(folder, *item):
    (folder / f"{item[0]}-{time.time_ns()}").write_bytes(pickle.dumps(item[1:]))


def noted(folder, kind):
    found = []
    for file in sorted(folder.glob(f"{kind}-*")):
        with contextlib.suppress(EOFError):  # a node is still writing it
            found.append(pickle.loads(file.read_bytes()))
    return found


class Confessing:
    """Writes its true updates down. A slow one holds its first until its group has gone on."""

    def __init__(self, session, rows, *, trainer, folder, is_slow):
        self.session, self.trainer, self.folder, self.is_slow = session, trainer(session, rows), folder, is_slow

    def train(self, base, place):
        session, change = self.session, self.trainer.train(base, place)
        note(self.folder, f"true{session.task.number}", session.seat.number, place, dict(change))
        while self.is_slow and session.is_active and session.turn.number == 1:
            session.chain.reader.refresh(0.05)
        return change


class TappedLink(HttpLink):
    def __init__(self, *arguments, folder):
        super().__init__(*arguments)
        self.folder, self.prompt = folder, None

    def deliver(self, header, envelope):
        note(self.folder, f"sent{self._session.task.number}", header.message, bytes(envelope))
        super().deliver(header, envelope)

    def talk(self, said):
        if said and self.prompt:
            note(self.folder, "said", self.prompt, said.answer.message, said.upload and bytes(said.upload))
        prompt = super().talk(said)
        self.prompt = prompt or self.prompt
        return prompt


def tapped(folder, parts, *, is_slow=False):
    trainer = partial(Confessing, trainer=parts.trainer, folder=folder, is_slow=is_slow)
    return replace(parts, trainer=trainer, link=partial(TappedLink, folder=folder))


def leaks(trial, folder):
    """By seat, how well the best guess from all that was said correlates with each of its true updates."""
    store, heard = trial.store(), noted(folder, "said")
    prompts = {prompt.digest: prompt for prompt, _, _ in heard}
    for step in (store.record(each.record).steps[0] for each in trial.task.submissions):
        answers = (reply.answer.message for replies in step.exchange.replies for reply in replies)
        heard += [(prompts[each.prompt], each, None) for each in answers if each.prompt in prompts]
    manifest, found = store.specification.manifest, {}
    ring, truths = Ring(manifest, trial.model(0)), noted(folder, f"true{trial.task.number}")
    for prompt, answer, upload in heard:
        if upload:
            guess = stripped(ring, heard, store.unseal(upload).data, answer.seat, prompt)
            own = (change for seat, _, change in truths if seat == answer.seat)
            found.setdefault(answer.seat, []).extend(correlation(manifest, guess, change) for change in own)
    return found


def verdicts(task, seat):
    return [each.verdict for submission in task.accepted for each in submission.judgements if each.seat == seat]


def test_nobody_sees_an_update_poisoners_are_caught_and_the_audit_passes(trial, tmp_path):
    honest, slow = tapped(tmp_path, NodeParts()), tapped(tmp_path, NodeParts(), is_slow=True)
    nodes = [honest] * 5 + [slow, tapped(tmp_path, ATTACKS["noise"]), tapped(tmp_path, ATTACKS["false-readout"])]
    settings = MASKED | {"stop.rounds": 6, "step.quorum": 0.85, "step.grace": 0.5}
    task = trial.launch(nodes, settings, site=lambda index: {"compute": 12 if index == 0 else 10})
    assert trial.finish().state == State.FINISHED and task.is_masked
    assert task.score_of(task.best) > 0.7 and trial.audit().finding is None
    assert [seat for seat in task.seats if Verdict.HARMFUL in verdicts(task, seat)] == [7, 8]
    found = leaks(trial, tmp_path)
    assert found.keys() >= {2, 3, 4, 5, 6, 7, 8} and max(map(max, found.values())) < 6
    assert all(len(envelope) < 2000 for _, envelope in noted(tmp_path, "sent1"))

    trial.start_task({"aggregation": "open", "stop.rounds": 1})
    store, (header, envelope) = trial.store(trial.finish()), noted(tmp_path, "sent2")[0]
    manifest = store.specification.manifest
    guess = np.concatenate(
        [each.ravel() for each in parameters_of(manifest, codecs.decode(manifest, store.unseal(envelope)))]
    )
    truth = next(change for seat, _, change in noted(tmp_path, "true2") if seat == header.seat)
    assert correlation(manifest, guess, truth) > 60


def test_a_dataset_takes_part_only_in_masked_tasks_of_three_organisations(trial):
    def guarded(index):
        path = trial.division.shares[index].write(trial.folder / f"guarded-{len(trial.nodes) + index}")
        return {"datasets": {"default": Dataset(path=path, publishers=("*",))}}

    task = trial.launch(2, site=guarded)
    assert task.state == State.FAILED and "3 organisations" in task.reason and "open_updates = true" in task.reason
    trial.add_nodes(1)
    task = trial.start_task({"strategy": "multi-krum"})
    assert task.state == State.FAILED and len(task.declined) == 2
    assert all("drop strategy = 'multi-krum'" in why and "open_updates" in why for why in task.declined.values())
    trial.start_task({"groups.count": 2, "stop.rounds": 1})
    task = trial.finish()
    assert task.is_masked and len(task.groups) == 1 and task.head.number == 1


@pytest.mark.parametrize("setting", [{"compression": "top-k"}, {"strategy": "median"}, {"step.quorum": 0}])
def test_a_setting_that_needs_open_updates_is_refused_by_name(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))}.* cannot work on masked updates"):
        TaskSettings().changed({"aggregation": "masked"} | setting)


class PryingLeader(Leader):
    """In its first turn it tells seat 2 that all are summed, and the rest that seat 2 is absent. Then it asks again,
    with the same offers and with new ones for the same weights."""

    def aggregate(self, turn):
        if turn.number == 1:
            prompter, ask = self.inbox.prompter, self.inbox.prompter.ask

            def two_faced(prompt, seats):
                if prompt.phase == "agree":
                    told = prompt.model_copy(update={"cells": (tuple(sorted(set(seats) - {2})),)})
                    for each, cell in ((prompt, {2}), (told, told.cells[0])):
                        shown = tuple(reply.answer for reply in ask(each, cell))
                        ask(Prompt(phase="open", group=1, turn=1, previous=each.digest, shown=shown), cell)
                    return []
                return ask(prompt, seats)

            prompter.ask = two_faced
            super().aggregate(turn)
            prompter.ask = ask
        return super().aggregate(turn)


@pytest.mark.long
def test_a_leader_that_lies_about_who_is_absent_and_asks_twice_learns_nothing(trial, tmp_path):
    honest = tapped(tmp_path, NodeParts())
    nodes = [replace(honest, leader=PryingLeader), *[honest] * 4]
    settings = MASKED | {"step.silence": 4, "step.quorum": 1}
    task = trial.launch(nodes, settings, site=lambda index: {"compute": 12 if index == 0 else 10})
    assert trial.finish().state == State.FINISHED and trial.audit().finding is None
    opened = [
        answer.seat for prompt, answer, _ in noted(tmp_path, "said") if (prompt.turn, prompt.phase) == (1, "open")
    ]
    assert sorted(opened) == [3, 4, 5] and task.accepted[0].weight == 0
    found = leaks(trial, tmp_path)
    assert found.keys() == {2, 3, 4, 5} and max(map(max, found.values())) < 6


@pytest.mark.long
def test_a_group_that_loses_a_member_too_many_joins_another(trial):
    task = trial.launch(6, MASKED | {"groups.count": 2, "stop.rounds": 25, "step.silence": 2})
    trial.wait(lambda: all(group.versions for group in task.groups.values()))
    lost = max(task.groups[2].members)
    left = task.groups[2].members - {lost}
    trial.nodes[lost - 1].stop()
    trial.wait(lambda: task.is_over or left <= task.groups[1].members)
    arrived = len(task.accepted)
    assert trial.finish().state == State.FINISHED and trial.audit().finding is None
    kept = {seat for each in task.accepted[arrived:] for seat in trial.store().record(each.record).steps[0].weights}
    assert left <= kept and lost not in kept


@pytest.mark.long
def test_the_last_group_waits_for_its_third_organisation_and_uses_up_no_rounds(trial):
    task = trial.launch(3, MASKED | {"stop.rounds": 30, "step.silence": 1}, site=lambda index: {"compute": 12 - index})
    trial.wait(lambda: task.head.number)
    trial.nodes[2].stop()
    time.sleep(8)
    waiting_at = trial.chain.reader.refresh().task(task.number).round
    time.sleep(4)
    assert trial.chain.reader.refresh().task(task.number).round == waiting_at < 30
    trial.nodes[2].start()
    assert trial.finish().head.number >= 27


NORMS = """
from torch import nn

def build_model(input_shape, outputs):
    first = nn.Linear(6, 16).requires_grad_(False)
    return nn.Sequential(first, nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 3))
"""


@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [
        ("--set", "model.file=model.py"),
        ("--set", "privacy.epsilon=8"),
        ("--set", "split=auto", "--devices", 1),
        ("--validation", "sites"),
    ],
    ids=["BatchNorm and frozen tensors", "differential privacy", "split devices", "no shared rows"],
)
def test_masks_go_with_other_features(tmp_path, options):
    (tmp_path / "model.py").write_text(NORMS)
    data = source_from_arrays(*blobs(3000)).write(tmp_path / "data")
    common = ("--nodes", 3, "--rounds", 6, "--set", "aggregation=masked", "--out", "out")
    summary = bgfl_json("run", "--data", data, *common, *options, cwd=tmp_path)
    assert summary["aggregation"] == "masked" and summary["test"]["accuracy"] > 0.7
    bgfl("audit", "out", "--approve", code_digest(NORMS.encode()), cwd=tmp_path)
