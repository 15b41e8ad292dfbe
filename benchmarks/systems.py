"""How each system is started, and what is read from its run."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path

from benchmarks.sandbox import Outcome, run_isolated
from benchmarks.workloads import Workload, write_data
from bgfl.cli.output import note
from bgfl.protocol.errors import UnavailableError
from bgfl.services.tools import find

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / "benchmarks" / "peers"
Figures = dict[str, float]
_TRAINING = ("epochs", "batch_size", "optimizer", "learning_rate")


@dataclass(frozen=True)
class Trial:
    """One run. `folder` is empty, and `peers` is the peers' virtual environment."""

    workload: Workload
    seed: int
    folder: Path
    peers: Path

    def job(self, **more: object) -> dict[str, str]:
        """The variable from which `peers/model.py` and `peers/work.py` learn what to do."""
        own = {"seed": self.seed, "folder": str(self.folder), "speeds": self.workload.speeds(self.seed)}
        return {"JOB": json.dumps(asdict(self.workload) | own | more)}


@dataclass(frozen=True)
class Bgfl:
    """`bgfl run`, with every setting that is not the workload's left at its default.

    It runs the peers' own network and training loop as its model file, unless it is to use its `built_in` ones.
    """

    settings: Mapping[str, object] = field(default_factory=dict)
    built_in: bool = False

    def __call__(self, trial: Trial) -> Figures:
        write_data(trial.workload, trial.folder, trial.seed)
        # The result's time is that of the command's exit, after it has stopped the chain and IPFS.
        script = f"{shlex.join(self._command(trial))} >summary.json\ntouch result.json"
        outcome = run_bgfl(script, trial.folder, **trial.job())
        summary, run = json.loads((trial.folder / "summary.json").read_text()), trial.folder / "run"
        verdicts = [node["verdicts"] for node in summary["nodes"]]
        # A version's round is fractional, and stands still while a group is ahead.
        ends = {point["round"]: point["seconds"] for point in reversed(summary["history"])}
        round_ends = sorted(seconds for number, seconds in ends.items() if number and number.is_integer())
        return _common(trial, outcome, round_ends) | {
            "validation": summary["validation"]["accuracy"],
            "training_seconds": summary["history"][-1]["seconds"],
            "uplink_bytes": summary["bytes"]["uplink"],
            "accuracy": summary["test"]["accuracy"],
            "updates": sum(sum(each.values()) - each.get("absent", 0) for each in verdicts),
            "refused": summary["refused"],
            "versions": summary["versions"],
            "gas_per_update": summary["gas"]["per_update"],
            "gas": summary["gas"]["total"],
            "wide_area_bytes": summary["bytes"]["wide_area"],
            "journal_bytes": (run / "chain" / "journal").stat().st_size,
            "journal_entries": (run / "chain" / "journal").read_bytes().count(b"\n"),
            "ipfs_bytes": sum(path.stat().st_size for path in (run / "ipfs").rglob("*.data")),
        }

    def _command(self, trial: Trial) -> list[str]:
        work = trial.workload
        built_in = {"model.kind": work.kind, "model.hidden": work.widths[1:-1]}
        settings = {
            **(built_in if self.built_in else {"model.file": str(PEERS / "model.py")}),
            "metric": "accuracy",
            "data.kind": "classification",
            "data.scale": False,
            "data.balance": False,
            **{f"training.{name}": getattr(work, name) for name in _TRAINING},
            **({"groups.count": work.groups} if work.groups else {}),
            **({"stop.target": work.target} if work.target else {}),
            **self.settings,
        }
        return [
            "bgfl", "run", "--data=train.npz", "--validation=validation.npz", "--test=test.npz", "--out=run", "--json",
            f"--nodes={work.nodes}", f"--rounds={work.rounds}", f"--seed={trial.seed}", f"--partition={work.partition}",
            *([f"--speed={work.speed}", f"--slow={work.slow_nodes}:{work.slowdown}"] if work.speed else []),
            *(f"--set={name}={json.dumps(value)}" for name, value in settings.items()),
        ]  # fmt: skip


@dataclass(frozen=True)
class Peer:
    """A script in `peers/launch.sh`. Flower's gRPC server and SecAgg+ make their `strategy` with `options`."""

    script: str
    strategy: str = "FedAvg"
    options: Mapping[str, float] = field(default_factory=dict)

    def __call__(self, trial: Trial) -> Figures:
        write_data(trial.workload, trial.folder, trial.seed)
        variables = {
            **trial.job(strategy=self.strategy, options=self.options, proximal=self.options.get("proximal_mu", 0)),
            "NODES": str(trial.workload.nodes),
            "PEERS": str(PEERS),
            "PYTHONPATH": str(PEERS),
        }
        script = f'source "$PEERS/launch.sh"\n{self.script}'
        outcome = run_isolated(script, trial.folder, trial.peers / "bin", variables)
        reported = json.loads((trial.folder / "result.json").read_text())
        return _common(trial, outcome, reported.pop("round_ends")) | reported


def run_bgfl(script: str, folder: Path, **variables: str) -> Outcome:
    """In the script, `bgfl` is this working tree's."""
    variables |= {f"BGFL_{tool.upper()}_PROGRAM": str(find(tool)) for tool in ("ipfs", "anvil")}
    script = f'bgfl() {{ python -m bgfl "$@"; }}\n{script}'
    return run_isolated(script, folder, Path(sys.executable).parent, variables | {"PYTHONPATH": str(ROOT)})


def install_peers(environment: Path) -> None:
    """The peers get the release of torch that BGFL has here."""
    project = tomllib.loads((PEERS / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], f"torch=={metadata.version('torch').partition('+')[0]}"]
    mark = environment / ".installed"
    if mark.exists() and mark.read_text().split() == wanted:
        return
    if not (uv := shutil.which(os.environ.get("UV", "uv"))):
        raise UnavailableError("installing the peers needs uv; run `make bench`, which fetches it")
    note(f"Installing {', '.join(wanted)} into {environment}")
    for step in (
        ["venv", "--clear", "--no-project", "--python", project["requires-python"], environment],
        # Without bytecode, the peers' first run would be timed while it compiles.
        ["pip", "install", "--compile-bytecode", "--python", environment, *wanted],
    ):
        if subprocess.run([uv, "--quiet", *step]).returncode:
            raise UnavailableError("uv could not install the peers, and has said why above")
    mark.write_text("\n".join(wanted))


def _common(trial: Trial, outcome: Outcome, round_ends: list[float]) -> Figures:
    """The first round holds every system's start-up, so it counts only in the total."""
    sampler, round_seconds = outcome.sampler, (round_ends[-1] - round_ends[0]) / (len(round_ends) - 1)
    return {
        "seconds": outcome.ended - outcome.began,
        "round_seconds": round_seconds,
        "rounds": len(round_ends),
        "update_ms": 1000 * round_seconds / trial.workload.nodes,
        "pss_mib": sampler.peak_pss,
        "sampler_seconds": sampler.own_seconds,
        "cpu_seconds": (own := sum(sampler.cpu_seconds().values())),
        "other_cpu_seconds": outcome.busy_seconds - own - sampler.own_seconds,
        **{f"rss_mib.{kind}": size for kind, size in sampler.largest_rss().items()},
        **{f"cpu_seconds.{kind}": seconds for kind, seconds in sampler.cpu_seconds().items()},
    }
