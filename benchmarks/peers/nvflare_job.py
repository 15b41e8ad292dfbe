"""The workload in NVFlare's simulator, on its own FedAvg."""

from pathlib import Path

from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.app_common.workflows.fedavg import FedAvg
from nvflare.job_config.api import FedJob
from nvflare.job_config.script_runner import FrameworkType, ScriptRunner
from work import FOLDER, JOB, Scorer


class ScoredFedAvg(FedAvg):
    def run(self) -> None:
        self._scorer = Scorer()
        super().run()

    def load_model(self) -> FLModel:
        return FLModel(params=self._scorer.initial)

    def save_model(self, model: FLModel) -> None:
        self._scorer.updates += self._received_count
        self._scorer.end_round(model.params)


def simulate() -> None:
    job = FedJob("bench", min_clients=JOB.nodes)
    # By default the server looks for answers twice a second.
    job.to_server(ScoredFedAvg(num_clients=JOB.nodes, num_rounds=JOB.rounds, persistor_id="", task_check_period=0.05))
    script = Path(__file__).with_name("nvflare_client.py")
    job.to_clients(ScriptRunner(script=str(script), framework=FrameworkType.NUMPY))
    # With fewer threads than clients, the simulator starts a client's process afresh for each of its tasks.
    job.simulator_run(str(FOLDER / "workspace"), n_clients=JOB.nodes, threads=JOB.nodes, log_config="concise")


if __name__ == "__main__":
    import nvflare_job  # the job names its classes by their module, which must not be __main__

    nvflare_job.simulate()
