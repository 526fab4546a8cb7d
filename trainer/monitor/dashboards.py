"""Runs Prometheus and Grafana on loopback, where they are installed, set up as in deploy/."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import yaml

from trainer.monitor import files

_PACKAGE = Path(__file__).parents[1]
DEPLOY = _PACKAGE / "deploy" if (_PACKAGE / "deploy").is_dir() else _PACKAGE.parent / "deploy"  # a wheel; a checkout


class Program(NamedTuple):
    name: str
    url: str
    process: subprocess.Popen

    @property
    def whereabouts(self) -> str:
        return self.url if self.process.poll() is None else f"did not start: see {files.home() / self.name}.log"


@contextlib.contextmanager
def running(scratch: Path, exporter_url: str, free_port: Callable[[int], int]) -> Iterator[list[Program]]:
    """Starts the programs that are installed. Their logs and data are kept in the shardgrad home."""
    programs = []
    with contextlib.ExitStack() as stack:
        if prometheus := shutil.which("prometheus"):
            port = free_port(9090)
            command = _prometheus(prometheus, port, scratch, exporter_url)
            programs.append(stack.enter_context(_child("prometheus", port, command, {})))
            if grafana := shutil.which("grafana", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])):
                port = free_port(3000)
                programs.append(stack.enter_context(_child("grafana", port, *_grafana(grafana, port, programs[0].url))))
        yield programs


def _prometheus(program: str, port: int, scratch: Path, exporter_url: str) -> list[str]:
    settings = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    settings["rule_files"] = [
        shutil.copy(DEPLOY / "prometheus" / name, str(scratch)) for name in settings["rule_files"]
    ]
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [urlsplit(exporter_url).netloc]}]
    (scratch / "prometheus.yml").write_text(yaml.safe_dump(settings))
    return [
        program,
        f"--config.file={scratch / 'prometheus.yml'}",
        f"--storage.tsdb.path={files.home() / 'prometheus'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]


def _grafana(program: str, port: int, prometheus_url: str) -> tuple[list[str], dict[str, str]]:
    prefix = Path(program).resolve().parents[1]
    assets = next((each for each in (prefix / "share" / "grafana", prefix) if (each / "conf").is_dir()), prefix)
    lines = (DEPLOY / "grafana" / "grafana.env").read_text().splitlines()
    environment = dict(line.split("=", 1) for line in lines if line and not line.startswith("#")) | {
        "GF_SERVER_HTTP_ADDR": "127.0.0.1",
        "GF_SERVER_HTTP_PORT": str(port),
        "GF_PATHS_PROVISIONING": str(DEPLOY / "grafana" / "provisioning"),
        "GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH": str(DEPLOY / "grafana" / "dashboards" / "shardgrad.json"),
        "SHARDGRAD_DASHBOARDS": str(DEPLOY / "grafana" / "dashboards"),
        "PROMETHEUS_URL": prometheus_url,
    }
    environment |= {
        f"GF_PATHS_{kind.upper()}": str(files.home() / "grafana" / kind) for kind in ("data", "logs", "plugins")
    }
    return [program, "server", f"--homepath={assets}"], environment


@contextlib.contextmanager
def _child(name: str, port: int, command: list[str], environment: dict[str, str]) -> Iterator[Program]:
    inherited = {key: value for key, value in os.environ.items() if key != "RAY_AUTH_TOKEN"}
    with (files.home() / f"{name}.log").open("wb") as log:
        process = subprocess.Popen(
            command, env=inherited | environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        yield Program(name, f"http://127.0.0.1:{port}", process)
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
