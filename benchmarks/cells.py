"""What is measured. A cell is one system on one workload, and a comparison reads one figure from one or two cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.commands import time_commands
from benchmarks.following import run_and_follow
from benchmarks.systems import Bgfl, Figures, Peer, Trial
from benchmarks.workloads import TENTH_OF_W3, TO_SPLIT, W1, W2, W3, W4, Workload

_MASKED = Bgfl({"aggregation": "masked"})
_BUILT_IN = Bgfl(built_in=True)
_COMPRESSED = Bgfl({"compression": "top-k"})
_SPLIT = Bgfl({"split": 2, "split_cuts": [3]}, built_in=True)
CELLS: dict[str, tuple[Workload, Callable[[Trial], Figures]]] = {
    "w1-bgfl": (W1, Bgfl()),
    "w1-flower": (W1, Peer("flower_simulation")),
    "w1-bgfl-masked": (W1, _MASKED),
    "w1-bgfl-one-group": (replace(W1, groups=1), Bgfl()),
    "w1-bgfl-built-in": (W1, _BUILT_IN),
    "w1-pytorch": (W1, Peer("pytorch")),
    "w2-bgfl": (W2, Bgfl()),
    "w2-nvflare": (W2, Peer("nvflare_simulator")),
    "w2-flower-deployment": (replace(W2, nodes=2, rounds=4), Peer("flower_deployment")),
    "w2-flower": (W2, Peer("flower_simulation")),
    "w2-pytorch": (W2, Peer("pytorch")),
    "w3-bgfl": (W3, Bgfl()),
    "w3-flower-grpc": (W3, Peer("flower_grpc")),
    "w3-bgfl-masked": (W3, _MASKED),
    "w3-bgfl-one-group": (replace(W3, groups=1), Bgfl()),
    "w3-flower-secagg": (W3, Peer("flower_secagg")),
    "w3-bgfl-light": (W3, Bgfl({"verify": "light"})),
    "w3-flower": (W3, Peer("flower_simulation")),
    "w3-pytorch": (W3, Peer("pytorch")),
    "w4-bgfl": (W4, Bgfl()),
    "w4-bgfl-int8": (W4, Bgfl({"compression": "int8"})),
    "w4-bgfl-compressed": (W4, Bgfl({"compression": "auto"})),
    "w4-bgfl-unwaiting": (W4, Bgfl({"step.grace": 0.1})),
    "w4-flower-fedavg": (W4, Peer("flower_grpc")),
    "w4-flower-fedavgm": (W4, Peer("flower_grpc", "FedAvgM", {"server_momentum": 0.6})),
    "w4-flower-fedadam": (W4, Peer("flower_grpc", "FedAdam", {"eta": 0.03, "tau": 0.001, "beta_1": 0.6})),
    "w4-flower-fedprox": (W4, Peer("flower_grpc", "FedProx", {"proximal_mu": 0.01})),
    "leader-4": (replace(W3, nodes=4, groups=1, rounds=2), Bgfl()),
    "leader-12": (replace(W3, nodes=12, groups=1, rounds=2), Bgfl()),
    "leader-masked-4": (replace(W3, nodes=4, groups=1, rounds=2), _MASKED),
    "leader-masked-12": (replace(W3, nodes=12, groups=1, rounds=2), _MASKED),
    "gas": (replace(W2, nodes=20, groups=4, rounds=30), run_and_follow),
    "scale-20": (replace(W2, nodes=20, groups=4), _BUILT_IN),
    "scale-200": (replace(W2, nodes=200, groups=20), _BUILT_IN),
    "commands-1": (replace(W2, nodes=8, rounds=10), time_commands),
    "commands-10": (replace(W2, nodes=8, rounds=100), time_commands),
    "compressed-1": (TENTH_OF_W3, _COMPRESSED),
    "compressed-10": (W3, _COMPRESSED),
    "split-1": (TO_SPLIT, _SPLIT),
    "split-10": (replace(TO_SPLIT, batches=500), _SPLIT),
    "unsplit-10": (replace(TO_SPLIT, batches=500), _BUILT_IN),
}
_CALLS = (
    *(f"{by}{call}" for call in ("status", "export", "publish", "scores") for by in ("", "python_", "rest_")),
    *(f"{by}{call}" for call in ("predict", "evaluate") for by in ("", "python_")),
    *("audit", "tune", "stats", "init"),
)


@dataclass(frozen=True)
class Comparison:
    """`most` bounds the figure of `ours`, or its ratio to that of `other`. Less is always better."""

    title: str
    figure: str
    ours: str
    other: str | None
    most: float | None


COMPARISONS = (
    Comparison("W1, seconds to the exported model", "seconds", "w1-bgfl", "w1-flower", 1 / 2),
    Comparison("W1, seconds a round", "round_seconds", "w1-bgfl", "w1-flower", 1),
    Comparison("W1, peak MiB", "pss_mib", "w1-bgfl", "w1-flower", 1 / 2),
    Comparison("W1 masked, seconds a round", "round_seconds", "w1-bgfl-masked", "w1-bgfl", 1.5),
    Comparison("W1 masked, seconds a round", "round_seconds", "w1-bgfl-masked", "w1-bgfl-one-group", 1.5),
    Comparison("W2, seconds a round", "round_seconds", "w2-bgfl", "w2-nvflare", 1 / 8),
    Comparison("W2, seconds a round", "round_seconds", "w2-bgfl", "w2-flower-deployment", 1 / 20),
    Comparison("W2, seconds a round", "round_seconds", "w2-bgfl", "w2-flower", None),
    Comparison("W3, seconds a round", "round_seconds", "w3-bgfl", "w3-flower-grpc", 1),
    Comparison("W3, peak MiB", "pss_mib", "w3-bgfl", "w3-flower-grpc", 1 / 2),
    Comparison("W3 light, seconds a round", "round_seconds", "w3-bgfl-light", "w3-flower-grpc", 1 / 2),
    Comparison("W3, seconds a round", "round_seconds", "w3-bgfl", "w3-flower", None),
    Comparison("W3 masked, seconds a round", "round_seconds", "w3-bgfl-masked", "w3-bgfl", 1.5),
    Comparison("W3 masked, seconds a round", "round_seconds", "w3-bgfl-masked", "w3-bgfl-one-group", 1.5),
    Comparison("W3 masked, seconds a round", "round_seconds", "w3-bgfl-masked", "w3-flower-secagg", 1 / 2),
    *(
        Comparison(f"{ours}, {title} to 97%", figure, ours, f"w4-flower-{strategy}", 1 / 2)
        for title, figure in (("seconds", "seconds"), ("uplink bytes", "uplink_bytes"))
        for ours in ("w4-bgfl", "w4-bgfl-int8", "w4-bgfl-compressed", "w4-bgfl-unwaiting")
        for strategy in ("fedavg", "fedavgm", "fedadam", "fedprox")
    ),
    # 'Does not grow' is given a tenth for noise; holding eight more updates would add 344 MiB.
    Comparison("Largest node's peak RSS, MiB", "rss_mib.node", "leader-12", "leader-4", 1.1),
    Comparison("Masked, largest node's peak RSS, MiB", "rss_mib.node", "leader-masked-12", "leader-masked-4", 1.1),
    Comparison("Gas an update", "gas_per_update", "gas", None, 100_000),
    Comparison("200 nodes, ms an update", "update_ms", "scale-200", "scale-20", 1.5),
    Comparison("200 nodes, gas an update", "gas_per_update", "scale-200", "scale-20", 1.5),
    Comparison("bgfl --help, seconds", "help_seconds", "commands-10", None, 0.3),
    Comparison("bgfl status, seconds", "status_seconds", "commands-10", None, None),
    *(
        Comparison(f"{call} on ten times more, seconds", f"{call}_seconds", "commands-10", "commands-1", 10)
        for call in _CALLS
    ),
    Comparison("Compression of ten times more, a round", "round_seconds", "compressed-10", "compressed-1", 10),
    Comparison("Compression, a round", "round_seconds", "compressed-10", "w3-bgfl", None),
    Comparison("Split training on ten times more, a round", "round_seconds", "split-10", "split-1", 10),
    Comparison("Split training, a round", "round_seconds", "split-10", "unsplit-10", None),
)
