"""One site without a consortium: real devices and connections, with the test in the node's place."""

import threading
from collections import Counter
from contextlib import ExitStack

import numpy as np

from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.sources import choose_data_settings, source_from_arrays
from bgfl.learning.learner import Learner
from bgfl.protocol.merging import apply_change
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.task import Specification
from bgfl.protocol.trust import CodeTrust
from bgfl.split.crew import Crew
from bgfl.split.device import Device
from bgfl.split.edge import EdgeServer
from bgfl.testbed.run.devices import Devices, Fleet

PUBLISHER = "0x" + "ab" * 20


def examples(shape=(6,), rows=90, classes=0):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, *shape))
    signal = x.reshape(rows, -1)[:, -1] + 0.3 * random.normal(size=rows)
    return source_from_arrays(x, signal.argsort().argsort() * classes // rows if classes else 100 + 30 * signal)


class Task:
    """Settings are named with `__` for a dot."""

    def __init__(self, source, code=None, **settings):
        self.source = source
        settings = TaskSettings().changed({name.replace("__", "."): value for name, value in settings.items()})
        self.schema = fit_schema(source, choose_data_settings(source, settings.data)[0])
        self._blueprint = Blueprint(data_schema=self.schema, model=settings.model, training=settings.training)
        self._code = code and code.encode()
        self.learner = self.new_learner()
        self.weights, self.frozen = self.learner.initial()
        self.rows = encode(source, self.schema)
        self.specification = Specification(
            settings=settings, data_schema=self.schema, manifest=self.learner.manifest, frozen=None, code=code, keys={}
        )

    def new_learner(self):
        return Learner(self._blueprint, code=self._code)


class Site(ExitStack):
    """`changes` alter devices' configurations by index. Those `in_here` run as threads, where a test can watch them."""

    def __init__(self, folder, task, parts, fleet=None, changes=None, in_here=(), **edge):
        super().__init__()
        self.task, self.said, self.traffic = task, [], Counter()
        devices = Devices(fleet or Fleet(len(parts)), task.specification.settings, folder, folder)
        config = devices.add_site("site", parts, CodeTrust(publishers=(PUBLISHER,))).model_copy(update=edge)
        self.edge = self.enter_context(EdgeServer(config, lambda channel, size: self.traffic.update({channel: size})))
        self.devices = devices.processes
        for index, device in enumerate(self.devices):
            device.config = device.config.model_copy(update=(changes or {}).get(index, {}))
            if index in in_here:
                here = Device(device.config)
                threading.Thread(target=here.run, daemon=True).start()
                self.callback(here.stop)
            else:
                device.start()
                self.callback(device.stop)
        self.crew = None

    def join(self, task=None):
        self.task = task or self.task
        self.crew = Crew(self.edge, self.task.specification, PUBLISHER, self.said.append)
        self.crew.gather()
        self.crew.prepare(self.task.new_learner(), self.task.frozen)
        return self

    def train(self, seed=7):
        """The weights after one step."""
        return apply_change(self.task.learner.manifest, self.task.weights, self.crew.train(self.task.weights, seed))

    def plan(self, device="device-1"):
        return self.crew.survey.forecasts[device].plan


def distance(some, others):
    assert some.keys() == others.keys()
    return max(float(np.abs(some[name].astype(np.float64) - others[name]).max()) for name in some)
