"""Getting a model out of the folder of a run that was killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bgfl.audit.run_folder import TASK, RunFolder
from bgfl.chain.client import Chain
from bgfl.chain.connection import Connection
from bgfl.chain.state import Task
from bgfl.ipfs.store import TaskStore, fetch_specification
from bgfl.local.places import CONNECTION
from bgfl.protocol.errors import InputError
from bgfl.services.gateway import LocalChain


@contextmanager
def reopened(folder: RunFolder) -> Iterator[tuple[Chain, Task, TaskStore]]:
    """The run's chain and files, from copies, so that the folder stays as it is."""
    keys, journal = folder.keys(), folder.path / "chain" / "journal"
    if keys is None or not journal.exists():
        raise InputError(f"{folder.path} is not a folder in which `bgfl run` had published a task")
    connection = Connection.load(folder.path / CONNECTION)
    with tempfile.TemporaryDirectory(prefix="bgfl-") as copy:
        shutil.copyfile(journal, Path(copy, journal.name))
        with LocalChain(Path(copy), None) as local, folder.files() as kubo:
            chain = Chain(connection.model_copy(update={"rpc": local.url}))
            task = chain.reader.refresh().task(TASK)
            yield chain, task, TaskStore(kubo, keys, fetch_specification(kubo, task.specification))
