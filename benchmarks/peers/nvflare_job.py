"""The workload in NVFlare's simulator, on its own FedAvg."""

from nvflare.apis.executor import Executor
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.app_common.utils.fl_model_utils import FLModelUtils
from nvflare.app_common.workflows.fedavg import FedAvg
from nvflare.job_config.api import FedJob
from work import FOLDER, JOB, Scorer, train


class Site(Executor):
    """An executor rather than a Client API script, which would be polled only twice a second."""

    def execute(self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        model, node = FLModelUtils.from_shareable(shareable), int(fl_ctx.get_identity_name().removeprefix("site-")) - 1
        weights, rows = train(node, model.current_round, model.params)
        return FLModelUtils.to_shareable(FLModel(params=weights, meta={"NUM_STEPS_CURRENT_ROUND": rows}))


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
    # By default the server looks for answers twice a second, and clients for tasks every two seconds.
    job.to_server(ScoredFedAvg(num_clients=JOB.nodes, num_rounds=JOB.rounds, persistor_id="", task_check_period=0.05))
    job.to_server({"server": {"task_request_interval": 0.05}})
    job.to_clients(Site(), tasks=["train"])
    # With fewer threads than clients, the simulator starts a client's process afresh for each of its tasks.
    job.simulator_run(str(FOLDER / "workspace"), n_clients=JOB.nodes, threads=JOB.nodes, log_config="concise")


if __name__ == "__main__":
    import nvflare_job  # the job names its classes by their module, which must not be __main__

    nvflare_job.simulate()
