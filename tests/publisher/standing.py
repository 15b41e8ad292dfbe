"""A standing consortium as a publisher meets it: a connection file, a key file, a task file and validation rows."""

import pandas as pd

from bgfl import Client
from bgfl.data.sources import read_source
from bgfl.data.toml_files import read_task_file
from bgfl.keys.keystore import save_identity
from bgfl.protocol.learning_settings import DataSettings
from bgfl.testbed.forking import warm_up
from tests.harness import Trial, blobs

TASK = """
name = "blobs"
validation = "validation.csv"
data.target = "kind"
model.hidden = [8]
training.learning_rate = 0.02
groups.count = 1
stop.rounds = 3
"""


def table(rows, seed):
    x, y = blobs(rows, seed)
    return pd.DataFrame(x, columns=list("abcdef")).assign(kind=y)


class Standing(Trial):
    def __init__(self, folder, nodes, **options):
        warm_up()
        super().__init__(folder / "consortium")
        self.office, self.file = folder, folder / "consortium.json"
        self.task_file, self.validation = folder / "task.toml", folder / "validation.csv"
        self.task_file.write_text(TASK)
        table(150, 1).to_csv(self.validation, index=False)
        table(900, 0).to_csv(folder / "all.csv", index=False)
        save_identity(folder / "publisher.key", self.chain.identity, "")
        site = {"ipfs": self.members.kubo.url, "key": "publisher.key"}
        self.network.connection.model_copy(update=site).save(self.file)
        data = read_source(folder / "all.csv", DataSettings(target="kind"))
        self.add_nodes(nodes, {"data.target": "kind", **options.pop("settings", {})}, data=data, **options)

    def settings(self, changes):
        return read_task_file(self.task_file).changed(changes)

    def client(self, **options):
        return Client(self.file, **options)
