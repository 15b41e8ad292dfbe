"""Real Flower's FedAvg: `ADDRESS CLIENTS ROUNDS` writes each round's weights to result.json."""

import json
import sys
from pathlib import Path

from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

address, clients, rounds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
versions = []
strategy = FedAvg(
    fraction_evaluate=0,
    min_fit_clients=clients,
    min_available_clients=clients,
    evaluate_fn=lambda number, arrays, config: versions.append([array.tolist() for array in arrays]),
)
start_server(server_address=address, config=ServerConfig(rounds), strategy=strategy)
Path("draft.json").write_text(json.dumps(versions))
Path("draft.json").rename("result.json")
