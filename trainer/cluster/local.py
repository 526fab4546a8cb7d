"""The long-lived cluster of `shardgrad up`: one keeper, with Ray, Prometheus and Grafana as its children."""

import contextlib
import importlib.util
import json
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from trainer.atomic import replace_text
from trainer.cluster import keeper, token
from trainer.errors import InputError, RunError
from trainer.monitor import files

MODULE = "trainer.cluster.local"


def running() -> dict[str, Any] | None:
    """The addresses and the pid of the cluster that is up, if one is."""
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        cluster = json.loads(_state_file().read_bytes())
        process = psutil.Process(cluster["pid"])
        if MODULE in process.cmdline() and process.environ().get("SHARDGRAD_HOME") == str(files.home()):
            return cluster  # and not some other process that was given its pid later
    return None


def up(cpus: int | None, port: int | None) -> dict[str, Any]:
    from filelock import FileLock

    if not all(importlib.util.find_spec(name) for name in ("aiohttp_cors", "grpc", "opencensus")):
        raise InputError('Taking jobs needs the extra `cluster`: pip install "ray[default]"')
    files.home().mkdir(parents=True, exist_ok=True)
    with FileLock(files.home() / "up.lock"):
        if cluster := running():
            return cluster
        if port and free_port(port) != port:
            raise InputError(f"Port {port} is taken. Choose another with --port.")
        environment = {
            "RAY_AUTH_TOKEN": token.read_or_create(),
            "SHARDGRAD_HOME": str(files.home()),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),  # jobs run `python`
        }
        with (files.home() / "up.log").open("w+b") as log:
            process = keeper.launch(MODULE, {"cpus": cpus, "port": port or free_port(8265)}, environment, log)
            try:
                return keeper.announcement(process, log)
            except BaseException:
                process.terminate()
                raise


def down(cluster: dict[str, Any]) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(cluster["pid"])
        process.terminate()
        deadline = time.monotonic() + 60
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                raise RunError(f"The cluster's process {process.pid} does not end.")
            time.sleep(0.02)


def free_port(preferred: int) -> int:
    try:
        listener = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        return listener.getsockname()[1]


def _state_file() -> Path:
    return files.home() / "cluster.json"


def _keep_up(cpus: int | None, port: int) -> None:
    from trainer.cluster.jobs import serve_jobs_through
    from trainer.monitor import dashboards, exporter

    os.chdir(files.home())  # holds on to none of the user's folders
    os.environ.pop("RAY_ADDRESS", None)
    with keeper.keeping() as folder, contextlib.ExitStack() as stack:
        metrics = stack.enter_context(exporter.export("127.0.0.1", exporter.PORT, or_any_port=True))
        programs = stack.enter_context(dashboards.running(folder, metrics, free_port))
        ports = {"dashboard_host": "127.0.0.1", "dashboard_port": port, "dashboard_agent_listen_port": 0}
        node = keeper.start_node(folder, jobs=True, system_config={}, num_cpus=cpus, **ports)
        serve_jobs_through(Path(node.get_logs_dir_path()))
        cpus = int(node.get_resource_and_label_spec().num_cpus)
        cluster = {"jobs": f"http://{node.webui_url}", "address": node.gcs_address, "metrics": metrics}
        cluster |= {each.name: each.whereabouts for each in programs} | {"cpus": cpus, "pid": os.getpid()}
        replace_text(_state_file(), json.dumps(cluster))
        stack.callback(_state_file().unlink, missing_ok=True)
        print(json.dumps(cluster), flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        while node.remaining_processes_alive():
            time.sleep(1)


if __name__ == "__main__":
    keeper.main(_keep_up)
