"""This process's connection to Ray: to a private one, to a cluster's, or the one that the program already has."""

import contextlib
import faulthandler
import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO
from unittest import mock
from urllib.parse import urlsplit

from trainer.cluster import keeper, token
from trainer.errors import InputError, RunError

CONNECT_SECONDS = 3


class Session:
    """Ray, starting in the background. Call `wait` before the first use of `ray`."""

    def __init__(self) -> None:
        self.users = 0
        self._opened: tuple[int, str | None, Mapping[str, float]] | None = None  # by which thread, to what, how large
        self._ready: Future[None] | None = None
        self._cleanup = contextlib.ExitStack()

    @property
    def is_ours(self) -> bool:
        """Whether it is open, and not to the program's own Ray."""
        return self._opened is not None

    def wait(self) -> None:
        if self._ready:
            self._ready.result()

    def open(self, address: str | None, cpus: int, resources: Mapping[str, float], preload: Sequence[str]) -> None:
        if _is_initialized():
            return
        self._opened = threading.get_ident(), address, {**resources, "CPU": cpus}
        if address:
            _check_reachable(address)
            self._in_background(lambda: _join(address))
            return
        settings = {"owner": os.getpid(), "cpus": cpus, "resources": dict(resources), "preload": list(preload)}
        secret = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        log = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        process = keeper.launch(keeper.__name__, settings, secret, log)
        folders: list[str] = []
        self._cleanup.callback(_dismiss, process, folders)
        self._in_background(lambda: _join_private(process, log, secret, folders))

    def suits(self, address: str | None, demand: Mapping[str, float]) -> bool:
        """Whether a run can share it. The thread that opened it has to, or it would wait for itself."""
        if self._opened is None:
            return True
        thread, ours, room = self._opened
        fits = bool(address) or all(amount <= room.get(name, 0) for name, amount in demand.items())
        return thread == threading.get_ident() or (address == ours and fits)

    def close(self) -> None:
        self._ready = self._opened = None
        self._cleanup.close()

    def _in_background(self, join: Callable[[], None]) -> None:
        """Off the main thread, Ray also leaves the program's signal handlers alone."""
        thread = ThreadPoolExecutor(1, "shardgrad-ray")
        self._cleanup.callback(_disconnect)
        self._cleanup.callback(thread.shutdown)
        self._ready = thread.submit(_environment({})(join))


_session, _lock = Session(), threading.Condition()  # a process has one connection, which its threads share


@contextlib.contextmanager
def connect(
    address: str | None, cpus: int, resources: Mapping[str, float], preload: Sequence[str] = ()
) -> Iterator[Session]:
    """Returns at once, while Ray starts. A Ray that the program has initialised is used, and left as it was.

    With no address a private Ray starts, with `cpus` and `resources` in all, and its `cpus` workers import `preload`
    ahead of need. It has no agent for runtime environments: its workers inherit this process's environment.
    A thread that needs another Ray than the one in use waits for that to close.
    """
    with _lock:
        _lock.wait_for(lambda: _session.suits(address, {**resources, "CPU": cpus}))
        _session.users += 1
        try:
            if _session.users == 1:
                _session.open(address, cpus, resources, preload)
        except BaseException:
            _leave()
            raise
    try:
        yield _session
    finally:
        _leave()


def _leave() -> None:
    with _lock:
        _session.users -= 1
        if _session.users == 0:
            _lock.notify_all()
            _session.close()


def free_cpus() -> int | None:
    """Of a Ray that the program has initialised. Its own actors may hold the others for good."""
    with _lock:
        if _session.is_ours or not _is_initialized():
            return None
        return int(sys.modules["ray"].available_resources().get("CPU", 0))


def _is_initialized() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _check_reachable(address: str) -> None:
    """Ray itself would retry for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if "://" in address or not host or not port:
        raise InputError(
            f"cluster.address should be the host:port of Ray's head, such as head:6379, not {address!r}. "
            "To send a job to an http:// address, use `shardgrad submit --address`."
        )
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"No Ray cluster answers at {address} ({reason}). Check cluster.address.") from None


def _join(address: str) -> None:
    from ray._private.services import find_node_ids
    from ray.exceptions import AuthenticationError

    if not find_node_ids():
        raise InputError(
            f"This machine is not a node of the Ray cluster at {address}. Train on one, or use `shardgrad submit`."
        )
    try:
        # One attempt shows that a port is not Ray's. A job's address is right, but its head may be busy.
        _init(address, {} if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else {"RAY_gcs_server_port_wait_time_s": "1"})
    except AuthenticationError:
        raise InputError(f"The Ray cluster at {address} wants a valid token. {token.HELP}") from None
    except (ConnectionError, RuntimeError) as error:
        raise RunError(f"Cannot join the Ray cluster at {address}: {' '.join(str(error).split())}") from None


def _join_private(process: subprocess.Popen, log: IO[bytes], secret: dict[str, str], folders: list[str]) -> None:
    import ray  # noqa: F401  (while the keeper imports it too)

    node = keeper.announcement(process, log)
    folders.append(node["folder"])
    _init(node["address"], secret | {"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}"})  # even inside another cluster's job


def _init(address: str, environment: dict[str, str]) -> None:
    """`ray.init`, without what it prints and what it changes in the program around it."""
    import ray
    from ray._private import ray_constants, worker

    had_fault_handler = faulthandler.is_enabled()
    with (
        _environment(environment),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # or 127.0.0.1 becomes the outward address
        mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        mock.patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        mock.patch.object(worker, "listen_error_messages", lambda *_: None),  # the controller reports deaths itself
    ):
        _forget_token()
        ray.init(
            address,
            logging_level=logging.CRITICAL,
            log_to_driver=False,
            # Keeps the working directory, where a `trainer.py` is nothing unusual, off the workers' import path.
            job_config=ray.job_config.JobConfig(_client_job=True),
            _skip_env_hook=True,
        )
    if not had_fault_handler:
        faulthandler.disable()


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    """Sets `values` for a while, then puts them back, along with the variables that Ray sets."""
    names = {*values, "PYTHONBREAKPOINT", "RAY_CLIENT_MODE"}
    before = {name: os.environ[name] for name in names if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in names - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


def _disconnect() -> None:
    import ray

    ray.shutdown()
    _forget_token()


def _forget_token() -> None:
    """Ray reads its token once, and each private Ray has its own."""
    from ray._private.authentication.authentication_token_setup import AuthenticationTokenLoader

    AuthenticationTokenLoader.instance().reset_cache()


def _dismiss(process: subprocess.Popen, folders: list[str]) -> None:
    with process:  # closes its standard input and waits
        pass
    for folder in folders:  # in case the keeper was killed
        shutil.rmtree(folder, ignore_errors=True)
