"""The workload under Flower's SecAgg+, with the fewest shares that it allows, so two neighbours for each client."""

from flower_classic import Client, make_strategy
from flwr.app import Context
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.server import LegacyContext, ServerConfig
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import Grid, ServerApp
from work import JOB

client = ClientApp(lambda context: Client(int(context.node_config["partition-id"])).to_client(), [secaggplus_mod])
server = ServerApp()


@server.main()
def serve(grid: Grid, context: Context) -> None:
    workflow = DefaultWorkflow(SecAggPlusWorkflow(num_shares=3, reconstruction_threshold=2))
    workflow(grid, LegacyContext(context, ServerConfig(JOB.rounds), make_strategy()))
