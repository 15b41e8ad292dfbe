import os
import signal

import numpy as np
import pytest

from bgfl.data.preprocessing import encode
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.split import helper
from bgfl.split.edge import EdgeServer
from tests.split.support import Task, distance, examples


def at_third_batch(monkeypatch, act):
    """The edge server computes each batch's loss, so this happens in the middle of a step."""
    batches, by_labels = iter(range(10_000)), helper.by_labels

    def counting(*arguments):
        if next(batches) == 2:
            act()
        return by_labels(*arguments)

    monkeypatch.setattr(helper, "by_labels", counting)


def unsplit(task, source=None, seed=7):
    return task.learner.train(task.weights, encode(source or task.source, task.schema), seed)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_when_a_helper_dies_or_hangs_the_device_plans_again_and_the_step_is_the_same(site, monkeypatch, fate):
    task = Task(examples(), split=3, training__optimizer="sgd")
    here = site(task, [task.source, None, None]).join()
    here.train()
    first = here.plan().hosts[1]
    here.edge.config = here.edge.config.model_copy(update={"silence": 3})
    victim = next(device for device in here.devices if device.name == first)
    at_third_batch(monkeypatch, lambda: os.kill(victim.process.pid, fate))
    assert distance(here.train(), unsplit(task)) <= 1e-6
    assert here.plan().hosts == ("device-1", *({"device-2", "device-3"} - {first}), "edge")
    assert len(here.said) == 2


def test_without_any_neighbour_3_gives_way_and_a_neighbour_that_returns_is_used_again(site, monkeypatch):
    task = Task(examples(), split=3, training__optimizer="sgd")
    here = site(task, [task.source, None]).join()
    (_, old_line), neighbour = here.edge.lines(), here.devices[1]
    at_third_batch(monkeypatch, neighbour.stop)
    assert distance(here.train(), unsplit(task)) <= 1e-6
    assert "device-2" not in here.plan().hosts
    neighbour.start()
    assert old_line.ended.wait(60) and len(here.edge.lines(60)) == 2
    assert distance(here.train(), unsplit(task)) <= 1e-6
    assert here.plan().hosts == ("device-1", "device-2", "edge")


def test_a_device_that_dies_is_left_out_and_the_last_one_fails_the_step(site):
    task = Task(examples(), split=2, training__optimizer="sgd")
    parts = [task.source.take(np.arange(30)), task.source.take(np.arange(30, 90))]
    here = site(task, parts).join()
    here.train()
    here.devices[1].stop()
    assert distance(here.train(), unsplit(task, parts[0])) <= 1e-6
    here.devices[0].stop()
    with pytest.raises(UnavailableError, match="none of the site's devices"):
        here.train()


def test_devices_come_back_to_an_edge_server_that_restarts(site):
    task = Task(examples(), split=2)
    here = site(task, [task.source]).join()
    before = here.train()
    here.edge.close()
    here.edge = here.enter_context(EdgeServer(here.edge.config))
    assert distance(here.join().train(), before) <= 1e-6


def test_a_site_whose_devices_lack_the_dataset_says_so(site):
    task = Task(examples(), split=2)
    with pytest.raises(InputError, match="has the dataset 'default'"):
        site(task, [None]).join()
