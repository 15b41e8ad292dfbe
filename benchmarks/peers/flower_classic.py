"""The workload as a Flower strategy and a NumPyClient, which its gRPC server and SecAgg+ both need."""

from typing import Any

from flwr.client import NumPyClient
from flwr.common import ndarrays_to_parameters
from flwr.server import strategy as strategies
from work import JOB, Array, Scorer, train


class Client(NumPyClient):
    def __init__(self, node: int) -> None:
        self._node = node

    def fit(self, parameters: list[Array], config: dict[str, Any]) -> tuple[list[Array], int, dict[str, Any]]:
        given = dict(zip(config["names"].split(","), parameters, strict=True))
        weights, rows = train(self._node, config["round"], given)
        return list(weights.values()), rows, {}


def make_strategy() -> strategies.Strategy:
    scorer = Scorer()
    names = list(scorer.initial)

    def count(replies: list[Any]) -> dict[str, Any]:
        scorer.updates += len(replies)
        return {}

    def score(round_number: int, arrays: list[Array], config: dict[str, Any]) -> None:
        if round_number:
            scorer.end_round(dict(zip(names, arrays, strict=True)))

    return getattr(strategies, JOB.strategy)(
        fraction_evaluate=0,
        min_fit_clients=JOB.nodes,
        min_available_clients=JOB.nodes,
        initial_parameters=ndarrays_to_parameters(list(scorer.initial.values())),
        on_fit_config_fn=lambda round_number: {"round": round_number, "names": ",".join(names)},
        fit_metrics_aggregation_fn=count,
        evaluate_fn=score,
        **JOB.options,
    )
