"""The process that owns a one-node Ray on loopback, and removes every trace of it when it ends.

Ray's daemons are its children, in a session of their own. So a terminal's Ctrl-C does not reach them, no thread of
the user's program takes them along, and somebody is left to clean up after a `kill -9`.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import psutil

from trainer.errors import RunError

OBJECT_STORE_BYTES = 1 << 30  # address space only: a page takes memory once it is written
LONGEST_TEMP_PATH = 50  # Ray's sockets lie below it, and a socket's path holds 103 bytes
CONFINED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds loopback alone, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Ray's daemons share cores with workers that spin, so they wake rarely and record nothing.
QUIET = {
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
    "debug_dump_period_milliseconds": 0,
    "raylet_report_resources_period_milliseconds": 500,
    "memory_monitor_refresh_ms": 1000,
    "local_fs_monitor_interval_ms": 5000,
    "object_manager_timer_freq_ms": 1000,
}


def launch(
    module: str, settings: Mapping[str, Any], environment: Mapping[str, str], log: IO[bytes]
) -> subprocess.Popen:
    """Runs a keeper's module. It and Ray's workers import from wherever this process does."""
    search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, json.dumps(settings)],
        env={**os.environ, **CONFINED, "PYTHONPATH": search_path, **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,
    )


def announcement(keeper: subprocess.Popen, log: IO[bytes]) -> dict[str, Any]:
    """Waits for what a keeper prints once its Ray is up."""
    assert keeper.stdout
    with keeper.stdout:
        if line := keeper.stdout.readline():
            return json.loads(line)
    log.seek(0)
    lines = log.read().decode(errors="replace").strip().splitlines()
    raise RunError(f"Ray did not start: {lines[-1] if lines else 'its process was killed.'}")


@contextlib.contextmanager
def keeping() -> Iterator[Path]:
    """A private folder. On the way out it is removed, and every descendant of this process is ended."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_PATH else "/tmp"
    with tempfile.TemporaryDirectory(prefix="shardgrad-", dir=parent, ignore_cleanup_errors=True) as folder:
        try:
            yield Path(folder)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _end_descendants()


def start_node(folder: Path, *, jobs: bool, system_config: Mapping[str, Any], **parameters: Any) -> Any:
    """Starts a head node. Unless it is to take `jobs`, it is Ray's two native daemons alone, which start in 0.2 s."""
    # Ray asks cloud metadata addresses for the provider's name unless its home holds this file.
    home = str(Path.home())
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ["HOME"] = str(folder)

    from ray._private import node, parameter, utils

    shared_memory = psutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else OBJECT_STORE_BYTES
    settings = parameter.RayParams(
        node_ip_address="127.0.0.1",
        num_gpus=0,
        temp_dir=str(folder),
        session_name="session",
        object_store_memory=max(80 << 20, min(OBJECT_STORE_BYTES, shared_memory // 4)),
        include_dashboard=jobs,
        include_log_monitor=False,
        no_monitor=True,
        env_vars={"HOME": home},  # workers need the user's credentials and caches
        _system_config={"worker_niceness": 0, "enable_worker_prestart": True, **system_config},
        **parameters,
    )
    head = (node.Node if jobs else _bare_node_class())(settings, head=True, shutdown_at_exit=False)
    utils.write_ray_address(head.gcs_address, str(folder))  # or Ray sends each job to any cluster on the machine
    return head


def _bare_node_class() -> type:
    from ray import _raylet
    from ray._private import node, services

    class BareNode(node.Node):
        def start_api_server(self, *_: Any, **__: Any) -> None:
            pass

        def start_raylet(self, *arguments: Any, **options: Any) -> None:
            """The raylet insists on two agents. It gets shells that wait for its end, and -1 (none) for their ports."""
            for name in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT"):
                _raylet.persist_port(
                    self.get_session_dir_path(), self.node_id, getattr(_raylet, f"{name}_PORT_NAME"), -1
                )
            services._build_python_executable_command_memory_profileable = lambda *_: ["sh", "-c", "read -r _"]
            super().start_raylet(*arguments, **options)

    return BareNode


def _end_descendants() -> None:
    def each(action: Any, processes: list[psutil.Process]) -> None:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                action(process)

    def await_death(process: psutil.Process) -> None:
        while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.002)

    each(psutil.Process.suspend, psutil.Process().children())  # so that they start nothing more
    descendants = psutil.Process().children(recursive=True)[::-1]
    each(psutil.Process.kill, descendants)
    deadline = time.monotonic() + 10
    each(await_death, descendants)
    psutil.wait_procs(psutil.Process().children(), timeout=1)


def _keep_private(owner: int, cpus: int, resources: dict[str, float], preload: list[str]) -> None:
    with keeping() as folder:
        system_config = QUIET | {"preload_python_modules": preload}
        node = start_node(folder, jobs=False, system_config=system_config, num_cpus=cpus, resources=resources)
        print(json.dumps({"address": node.gcs_address, "folder": str(folder)}), flush=True)
        # The owner's death closes the pipe, unless a child that it forked holds it too.
        while os.getppid() == owner and not select.select([sys.stdin], [], [], 1)[0]:
            pass


def main(keep: Callable[..., None]) -> None:
    with contextlib.suppress(SystemExit):
        keep(**json.loads(sys.argv[1]))
    os._exit(0)  # Ray's exit handlers would only wait for daemons that are gone


if __name__ == "__main__":
    main(_keep_private)
