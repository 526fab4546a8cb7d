"""Ray Train's TorchTrainer, a worker on each core, on a private Ray that keeps to this machine."""

import os
import site
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.training.job import Job
from benchmarks.training.workloads import CORES


def run(job: Job) -> None:
    with TemporaryDirectory(dir="/tmp") as home:  # short, because the names of Ray's sockets start with it
        _isolate(Path(home))
        _fit(job)


def _isolate(home: Path) -> None:
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # without it, Ray asks cloud metadata addresses
    os.environ.update(
        PYTHONUSERBASE=site.getuserbase(),  # packages in the real home stay importable
        HOME=str(home),
        RAY_TMPDIR=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled://",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # binds every server to loopback, on Linux too
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    )


def _fit(job: Job) -> None:
    # Ray reads its environment as it is imported.
    import ray
    from ray.train import FailureConfig, RunConfig, ScalingConfig, get_context
    from ray.train.backend import Backend
    from ray.train.collective import broadcast_from_rank_zero
    from ray.train.torch import TorchConfig, TorchTrainer, prepare_model

    from benchmarks.training.peers import ddp

    class OwnRendezvous(TorchConfig):
        """Leaves the process group to `ddp.work`: Ray's would open a TCP store on every interface."""

        backend_cls = Backend

    def work() -> None:
        wrap = partial(prepare_model, parallel_strategy_kwargs=ddp.options(job.workload))
        ddp.work(get_context().get_world_rank(), job, wrap, broadcast_from_rank_zero(f"rendezvous-{os.getpid()}"))

    ray.init(address="local", num_cpus=CORES, include_dashboard=False)
    try:
        TorchTrainer(
            work,
            torch_config=OwnRendezvous(),
            scaling_config=ScalingConfig(num_workers=CORES),
            run_config=RunConfig(storage_path=str(job.output), failure_config=FailureConfig(max_failures=1)),
        ).fit()
    finally:
        ray.shutdown()
