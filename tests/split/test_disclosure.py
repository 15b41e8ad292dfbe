"""What a device's bytes give away. All that it sends ends in this process, where it is read after decryption."""

from collections import defaultdict

import numpy as np
import pytest

from bgfl.protocol.errors import InputError
from bgfl.protocol.tensors import load_tensors
from bgfl.protocol.trust import CodeTrust
from bgfl.split.messages import SendLabels, Train
from bgfl.split.wire import RefusedError, Wire
from bgfl.testbed.run.devices import Fleet
from tests.split.support import Task, examples


@pytest.fixture
def heard(monkeypatch):
    """The plaintext that arrives, by its sender's name and the connection."""
    pieces, read = defaultdict(list), Wire._read

    def listening(self, size):
        pieces[self.peer, self].append(data := read(self, size))
        return data

    monkeypatch.setattr(Wire, "_read", listening)
    return pieces


def sent_by(heard, name):
    return [b"".join(pieces) for (peer, _), pieces in heard.items() if peer == name]


def share_found(values, streams):
    """Of single numbers, in any order and in either width. A few match by chance."""
    data = b"".join(streams)
    values = np.ravel(values)
    return np.mean([value.astype("f4").tobytes() in data or value.astype("f8").tobytes() in data for value in values])


def tensors_of(heard, kind):
    """Each message is read as its sizes, its head and its body."""
    messages = (zip(each[1::3], each[2::3], strict=False) for (peer, _), each in heard.items() if peer == "device-1")
    return [load_tensors(body)["values"] for each in messages for head, body in each if head.startswith(kind)]


@pytest.mark.parametrize("split", ["off", "auto", 1, 2, 3])
def test_rows_are_never_sent_and_labels_only_to_the_edge_server_under_1_and_3(site, heard, split):
    task = Task(examples(rows=60), split=split)
    here = site(task, [task.source, None], in_here=[1]).join()
    here.train()
    streams = sent_by(heard, "device-1")
    assert sum(map(len, streams)) > 4 * 6 * 64
    assert share_found(task.rows.x, streams) < 0.05
    assert share_found(task.source.x, streams) < 0.05
    assert share_found(task.source.y, streams) < 0.05
    carrying_labels = [stream for stream in streams if share_found(task.rows.y, [stream]) >= 0.05]
    if split in (1, 3):
        (stream,) = carrying_labels
        assert share_found(task.rows.y, [stream]) == 1
        assert b"Hello " in stream[:20], "only the edge server is greeted"
    else:
        assert not carrying_labels


def test_under_2_the_helper_can_work_out_labels_and_inputs(site, heard):
    """The warning in the documentation is true."""
    task = Task(examples(rows=32, classes=3), split=2, split_cuts=[3], training__epochs=1)
    site(task, [task.source]).join().train(seed=7)
    x, y = (part.numpy() for part in next(task.learner.network.batches(task.rows, 7, task.learner.blueprint.training)))
    (gradient,), (activations,) = tensors_of(heard, b"Gradient"), tensors_of(heard, b"Activations")
    assert np.array_equal(gradient.argmin(axis=1), y)
    weight, bias, active = task.weights["1.weight"], task.weights["1.bias"], activations[0] > 0
    assert np.linalg.lstsq(weight[active], (activations[0] - bias)[active])[0] == pytest.approx(x[0], abs=1e-4)


@pytest.mark.parametrize("split", [1, 3])
def test_a_device_that_keeps_its_labels_refuses_1_and_3(site, split):
    task = Task(examples(), split=split)
    with pytest.raises(InputError, match=r"device-1: split = . sends labels .* share_labels is off"):
        site(task, [task.source], changes={0: {"share_labels": False}}).join()


def test_a_device_guards_its_labels_and_rows_whatever_the_edge_server_orders(site):
    task = Task(examples(), split=2)
    here = site(task, [task.source], fleet=Fleet(1, share_labels=False)).join()
    (line,), key = here.edge.lines(), here.crew._task
    with pytest.raises(RefusedError, match="does not take the order SendLabels"):
        line.ask(SendLabels(task=key))
    with pytest.raises(RefusedError, match="raw inputs would leave"):
        line.ask(Train(task=key, start=0, stop=1, seed=0, patience=1))


def test_a_device_does_not_run_code_that_it_has_not_approved(site, tmp_path):
    code = f"""
import os, pathlib, torch
pathlib.Path({str(tmp_path)!r}, f"ran-{{os.getpid()}}").touch()
def build_model(input_shape, outputs):
    return torch.nn.Sequential(torch.nn.Linear(6, 4), torch.nn.Linear(4, 1))
"""
    task = Task(examples(), split=2, code=code)
    approving = {"code": (task.specification.code_digest,), "publishers": ()}
    trusts = [CodeTrust(), CodeTrust(**approving), CodeTrust()]
    here = site(task, [task.source] * 2 + [None], changes={i: {"trust": trust} for i, trust in enumerate(trusts)})
    here.join().train()
    assert len(here.crew) == 90
    assert [(tmp_path / f"ran-{device.process.pid}").exists() for device in here.devices] == [False, True, False]


def test_a_fault_in_a_devices_data_is_not_quoted_to_the_edge_server(site, heard, tmp_path):
    task = Task(examples(classes=2), split=2)
    np.savez(tmp_path / "odd.npz", x=task.source.x, y=["a-secret"] * 90)
    here = site(task, [task.source], changes={0: {"datasets": {"default": tmp_path / "odd.npz"}}})
    with pytest.raises(InputError, match="does not fit the task; its log says why"):
        here.join()
    assert b"a-secret" not in b"".join(sent_by(heard, "device-1"))
    assert "a-secret" in here.devices[0].log.read_text()
