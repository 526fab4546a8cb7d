"""A submitted job's process on the cluster's head: it waits its turn, then trains or resumes."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import trainer
from trainer import config as configs
from trainer.atomic import replace_text
from trainer.cli.errors import reporting_errors
from trainer.cli.results import print_run
from trainer.cluster.jobs import KEY, RUN, WAITING, job_of, queue, serve_jobs_through
from trainer.cluster.session import connect
from trainer.errors import InputError
from trainer.monitor import files

SOURCE = "config"  # in a job's folder: the path of the config that it was submitted with


def main() -> None:
    settings = json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])
    job, orders = job_of(settings["metadata"]["job_submission_id"]), json.loads(settings["metadata"][KEY])
    # Workers need none of the job's files, and start twice as fast without a runtime environment.
    os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"] = json.dumps({"metadata": settings["metadata"]})
    os.environ["SHARDGRAD_JOB"] = job
    address = os.environ["RAY_ADDRESS"]

    with connect(address, 0, {}) as session:
        package = None if "overrides" in orders else _keep_package(orders["package"])
        session.wait()
        import ray

        node = ray._private.worker.global_worker.node
        folder = serve_jobs_through(Path(node.get_logs_dir_path())) / job
        if package:
            folder.mkdir()
            (folder / SOURCE).write_text(str(package / orders["config"]))
        elif not (folder / SOURCE).exists():
            raise InputError(f"There is no job {job} on this cluster.")

        run, overrides = folder / RUN, [*orders.get("overrides", []), _override("cluster.address", address)]
        begun = not package and (run / "config.yaml").exists()
        config = configs.load(run / "config.yaml" if begun else (folder / SOURCE).read_text(), overrides)
        if config.metrics.host == configs.MetricsConfig().host or begun:
            overrides.insert(0, _override("metrics.host", node.node_ip_address))
        if not package and not begun and not run.is_symlink():
            shutil.rmtree(run, ignore_errors=True)  # killed while it read its data: no more than a status is there
        if not begun and config.output and not Path(config.output, "config.yaml").exists():  # else `train` refuses
            run.unlink(missing_ok=True)
            run.symlink_to(config.output)

        def waiting(ahead: int) -> None:
            text = f"Waiting for its turn behind {ahead} job{'s' * (ahead > 1)}"
            replace_text(folder / WAITING, text)
            print(text)

        tickets = Path(node.get_session_dir_path(), "queue")
        with queue.turn(tickets, config.cluster.demand(), ray.cluster_resources, waiting):
            (folder / WAITING).unlink(missing_ok=True)
            if begun:
                print_run(trainer.resume(run.resolve(), overrides))
            else:
                output = _override("output", config.output or str(run))
                print_run(trainer.train((folder / SOURCE).read_text(), [*overrides, output]))


def _keep_package(digest: str) -> Path:
    """Ray deletes the working directory after the job, but resuming needs its files."""
    kept = files.home() / "packages" / digest
    if not kept.exists():
        kept.parent.mkdir(0o700, parents=True, exist_ok=True)  # copies of files that may be private
        with tempfile.TemporaryDirectory(dir=kept.parent) as draft:
            copy = shutil.copytree(".", Path(draft, digest))
            try:
                os.rename(copy, kept)
            except OSError:
                if not kept.exists():  # else another job with the same package was quicker
                    raise
    return kept


def _override(key: str, text: str) -> str:
    return f"{key}={json.dumps(text, ensure_ascii=False)}"


if __name__ == "__main__":
    sys.exit(reporting_errors(main))
