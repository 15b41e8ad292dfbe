"""The workload as a Flower app, for both its simulation and its deployment. Only the server evaluates."""

from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from work import JOB, Scorer, Weights, train

client = ClientApp()
server = ServerApp()


@client.train()
def answer(message: Message, context: Context) -> Message:
    node, round_number = int(context.node_config["partition-id"]), int(message.content["config"]["server-round"])
    weights, rows = train(node, round_number, _weights(message.content["arrays"]))
    content = RecordDict({"arrays": _record(weights), "metrics": MetricRecord({"num-examples": rows})})
    return Message(content, reply_to=message)


@server.main()
def serve(grid: Grid, context: Context) -> None:
    scorer = Scorer()

    def count(replies: list[RecordDict], weighted_by: str) -> MetricRecord:
        scorer.updates += len(replies)
        return MetricRecord()

    def score(round_number: int, arrays: ArrayRecord) -> None:
        if round_number:
            scorer.end_round(_weights(arrays))

    everyone = {"min_train_nodes": JOB.nodes, "min_available_nodes": JOB.nodes}
    strategy = FedAvg(fraction_evaluate=0, train_metrics_aggr_fn=count, **everyone)
    strategy.start(grid, _record(scorer.initial), JOB.rounds, evaluate_fn=score)


def _record(weights: Weights) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in weights.items()})


def _weights(record: ArrayRecord) -> Weights:
    return {name: array.numpy() for name, array in record.items()}
