"""What it costs a node to follow a task, since each one reads all of the task's events."""

import json
import time

from benchmarks.systems import Bgfl, Figures, Trial
from bgfl.chain.reader import Reader
from bgfl.chain.rpc import Rpc
from bgfl.services.network import LocalNetwork


def run_and_follow(trial: Trial) -> Figures:
    figures = Bgfl(built_in=True)(trial)
    with LocalNetwork(trial.folder / "run") as network:
        rpc = Rpc(network.connection.rpc)
        reader, began = Reader(network.connection, rpc), time.thread_time()
        reader.refresh()
        seconds = time.thread_time() - began
        logs = rpc.call("eth_getLogs", {"fromBlock": "0x0", "toBlock": hex(reader.block)})
    return figures | {"events": len(logs), "event_bytes": len(json.dumps(logs)), "event_cpu_seconds": seconds}
