"""The workload on Flower's gRPC server. Its clients are forks that share their imports, as BGFL's nodes are."""

import gc
import multiprocessing
import socket
import time

import torch
from flower_classic import Client, make_strategy
from flwr.client import start_client
from flwr.server import ServerConfig, start_server
from work import JOB

_HOST, _PORT = "127.0.0.1", 8080


def take_part(node: int) -> None:
    while not _is_listening():
        time.sleep(0.05)
    start_client(server_address=f"{_HOST}:{_PORT}", client=Client(node).to_client(), insecure=True)


def _is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, _PORT)) == 0


if __name__ == "__main__":
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports much more of PyTorch
    gc.freeze()
    for node in range(JOB.nodes):
        multiprocessing.get_context("fork").Process(target=take_part, args=[node], daemon=True).start()
    start_server(server_address=f"{_HOST}:{_PORT}", config=ServerConfig(JOB.rounds), strategy=make_strategy())
