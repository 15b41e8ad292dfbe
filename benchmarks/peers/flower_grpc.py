"""The workload on Flower's gRPC server: `ADDRESS` starts the server, and `ADDRESS NODE` a client."""

import sys
from typing import Any

from work import JOB, Array, Scorer, train


def serve(address: str) -> None:
    from flwr.common import ndarrays_to_parameters
    from flwr.server import ServerConfig, start_server
    from flwr.server.strategy import FedAvg

    scorer = Scorer()
    names = list(scorer.initial)

    def count(replies: list[Any]) -> dict[str, Any]:
        scorer.updates += len(replies)
        return {}

    def score(round_number: int, arrays: list[Array], config: dict[str, Any]) -> None:
        if round_number:
            scorer.end_round(dict(zip(names, arrays, strict=True)))

    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=JOB.nodes,
        min_available_clients=JOB.nodes,
        initial_parameters=ndarrays_to_parameters(list(scorer.initial.values())),
        on_fit_config_fn=lambda round_number: {"round": round_number, "names": ",".join(names)},
        fit_metrics_aggregation_fn=count,
        evaluate_fn=score,
    )
    start_server(server_address=address, config=ServerConfig(JOB.rounds), strategy=strategy)


def take_part(address: str, node: int) -> None:
    from flwr.client import NumPyClient, start_client

    class Client(NumPyClient):
        def fit(self, parameters: list[Array], config: dict[str, Any]) -> tuple[list[Array], int, dict[str, Any]]:
            weights, rows = train(node, config["round"], dict(zip(config["names"].split(","), parameters, strict=True)))
            return list(weights.values()), rows, {}

    start_client(server_address=address, client=Client().to_client(), insecure=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        serve(sys.argv[1])
    else:
        take_part(sys.argv[1], int(sys.argv[2]))
