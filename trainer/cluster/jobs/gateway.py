"""Finding a cluster, and Ray's HTTP API with each of its failures as one line. Ray itself is not imported."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from trainer.cluster import local, token
from trainer.errors import InputError, RunError

JOBS_PORT = 8265
OTHER_RAY_PORTS = (None, 6379, 10001)  # none, the head's own, Ray Client's
TIMEOUT = (3, 120)  # seconds to connect, and to answer


def find(address: str | None) -> str | None:
    """The URL of the cluster that is given, or that the environment names, or that `up` started."""
    address = address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS")
    ours = local.running()
    if ours and address in (None, "", "auto", ours["address"]):
        return ours["jobs"]
    if not address:
        return None
    try:
        parts = urlsplit(address if "://" in address else f"//{'127.0.0.1' if address == 'auto' else address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("", "http", "https", "ray"):
        raise InputError(f"{address!r} is not the address of a Ray cluster, such as http://head:{JOBS_PORT}.")
    if parts.scheme.startswith("http"):
        return address.rstrip("/")
    return f"http://{f'[{host}]' if ':' in host else host}:{JOBS_PORT if port in OTHER_RAY_PORTS else port}"


class Gateway:
    def __init__(self, address: str | None) -> None:
        url = find(address)
        if url is None:
            raise InputError("There is no cluster. Start one with `shardgrad up`, or give --address or RAY_ADDRESS.")
        self.url = url
        self.is_local = (local.running() or {}).get("jobs") == url.replace("//localhost:", "//127.0.0.1:")
        self._http = requests.Session()
        self._http.trust_env = urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1")  # no proxy for these
        if os.environ.get("RAY_AUTH_MODE") != "disabled" and (secret := token.read()):
            self._http.headers["Authorization"] = f"Bearer {secret}"
        try:
            self.request("GET", "/api/version", patience=(3, 10)).json()["ray_version"]
        except (RunError, requests.JSONDecodeError, KeyError, TypeError):
            raise InputError(f"{url} answers, but not as Ray's Jobs API (port {JOBS_PORT} of the head).") from None

    def request(self, method: str, path: str, patience: Any = TIMEOUT, **options: Any) -> requests.Response:
        """The response, unless it is an error other than 404."""
        try:
            response = self._http.request(method, self.url + path, timeout=patience, **options)
        except requests.RequestException:
            raise InputError(f"No Ray cluster answers at {self.url}. Check the address, and that it is up.") from None
        if response.status_code in (401, 403):
            if "Authorization" not in self._http.headers:
                raise InputError(f"The Ray cluster at {self.url} wants a token. {token.HELP}")
            raise InputError(
                f"The Ray cluster at {self.url} refused the token. {token.HELP} "
                "If it has none, set RAY_AUTH_MODE=disabled."
            )
        if not response.ok and response.status_code != 404:
            reason = (response.text.strip() or response.reason).splitlines()[-1]
            raise RunError(f"The Ray cluster at {self.url} refused: {reason[:500]}")
        return response

    def list_files(self, pattern: str) -> list[str]:
        """Paths in the head's log folder. Those of folders end with a slash."""
        found = self.request("GET", "/api/v0/logs", params={"node_id": self._head, "glob": pattern}).json()
        return sorted(path for group in found["data"]["result"].values() for path in group)

    def stream(self, path: str) -> Iterator[bytes]:
        """For a file that is missing, Ray sends an error or, now and then, nothing."""
        query = {"node_id": self._head, "filename": path, "lines": -1, "timeout": 24 * 3600}
        try:
            with self.request("GET", "/api/v0/logs/file", params=query, stream=True) as response:
                yield from response.iter_content(1 << 20)
        except requests.RequestException:
            raise RunError(f"The connection to {self.url} broke while {Path(path).name} was read.") from None

    def read(self, path: str) -> bytes | None:
        """A small file in the head's log folder, if it is there."""
        try:
            return b"".join(self.stream(path)) or None
        except RunError:
            return None

    def cpus(self) -> int:
        return int(sum(node["resources_total"].get("CPU", 0) for node in self._nodes()))

    @cached_property
    def _head(self) -> str:
        return next(node["node_id"] for node in self._nodes() if node["is_head_node"])

    def _nodes(self) -> list[dict[str, Any]]:
        nodes = self.request("GET", "/api/v0/nodes", params={"limit": 10_000}).json()["data"]["result"]["result"]
        return [node for node in nodes if node["state"] == "ALIVE"]
