"""Hosts on one machine: network namespaces on a bridge, with no route out, and Ray nodes in them. Needs root."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

PORT = 6379


def available() -> bool:
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        return False
    return (
        subprocess.run(["unshare", "--net", "--pid", "--mount", "--fork", "true"], capture_output=True).returncode == 0
    )


def _ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


class Hosts(contextlib.ExitStack):
    """Host 0 has the bridge, and Ray's head. Each Ray node also has its own processes and mounts."""

    def __init__(self, count: int):
        super().__init__()
        self.names = [f"shardgrad-{secrets.token_hex(3)}" for _ in range(count)]
        self.ips = [f"10.77.0.{i + 1}" for i in range(count)]
        self.address = f"{self.ips[0]}:{PORT}"
        self.nodes: dict[int, psutil.Popen] = {}

    def __enter__(self) -> "Hosts":
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
        self.environment = os.environ | {
            "HOME": str(self.home),
            "RAY_TMPDIR": str(self.home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled://",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
        }
        head = self.names[0]
        for i, name in enumerate(self.names):
            _ip("netns", "add", name)
            self.callback(_ip, "netns", "delete", name)
            if i:
                _ip("-n", head, "link", "add", f"to{i}", "type", "veth", "peer", "name", "eth0", "netns", name)
                _ip("-n", head, "link", "set", f"to{i}", "master", "eth0", "up")
            else:
                _ip("-n", head, "link", "add", "eth0", "type", "bridge")
            _ip("-n", name, "address", "add", f"{self.ips[i]}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                _ip("-n", name, "link", "set", device, "up")
        self.callback(lambda: [self.kill(host) for host in list(self.nodes)])
        return self

    def inside(self, host: int) -> list[str]:
        """What to put before a command to run it on a host, beside its Ray node if it has one."""
        if host not in self.nodes:
            return ["ip", "netns", "exec", self.names[host]]
        return ["nsenter", "--net", "--pid", "--mount", "--wd", "--target", str(self.nodes[host].children()[0].pid)]

    def start(self, host: int, cpus: int, hidden: Path | None = None, **environment: str) -> None:
        """Starts a Ray node, on which the folder `hidden` is empty."""
        role = ["--address", self.address] if host else ["--head", f"--port={PORT}", "--include-dashboard=false"]
        ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", *role, f"--num-cpus={cpus}"]
        ray += [f"--node-ip-address={self.ips[host]}", "--object-store-memory=200000000"]
        hide = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(hidden)] if hidden else []
        own = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", '"$@"; exit', "sh"]
        log = self.home / f"{host}.log"
        with log.open("w") as output:
            self.nodes[host] = node = psutil.Popen(
                [*self.inside(host), *own, *hide, *ray],
                env=self.environment | environment | {"PYTHONUNBUFFERED": "1"},
                stdout=output,
                stderr=output,
            )
        while "Ray runtime started" not in log.read_text():
            if node.poll() is not None:
                raise RuntimeError(f"Ray did not start:\n{log.read_text()}")
            time.sleep(0.1)

    def kill(self, host: int) -> None:
        """Ends every process of the node at once."""
        node = self.nodes.pop(host)
        for first in node.children() if node.poll() is None else []:
            first.kill()
        node.wait()

    def sent(self, host: int) -> int:
        """Bytes so far, from any host but the first."""
        shown = subprocess.check_output(["ip", "-n", self.names[host], "-json", "-stats", "link", "show", "eth0"])
        return json.loads(shown)[0]["stats64"]["tx"]["bytes"]

    def connect(self, host: int, connected: bool) -> None:
        _ip("-n", self.names[0], "link", "set", f"to{host}", "up" if connected else "down")
