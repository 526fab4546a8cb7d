"""Submitting, watching, stopping and fetching jobs."""

import glob
import json
import re
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from trainer.cluster.jobs import KEY, RUN, WAITING, attempt_id, job_of
from trainer.cluster.jobs.gateway import Gateway
from trainer.errors import InputError, RunError
from trainer.monitor.status import ENDED, blank_status

if TYPE_CHECKING:
    from trainer.config import Config

# Ray gives this to a shell, so nothing of the user's is in it: the driver finds its orders in the job's metadata.
ENTRYPOINT = "exec python -P -m trainer.cluster.jobs.driver"
STOP_SECONDS = 600  # how long a stopped job may take to write its checkpoint
POLL_SECONDS = 0.25
ID = re.compile(r"[a-z0-9][a-z0-9-]*-[0-9a-f]{6}")
RAY_ENDINGS = {"SUCCEEDED": "finished", "STOPPED": "stopped", "FAILED": "failed"}
Status = dict[str, Any]


class Jobs:
    """The jobs of one cluster."""

    def __init__(self, address: str | None = None) -> None:
        self.gateway = Gateway(address)

    def submit(self, configs: Sequence["Config"], *, in_place: bool = False) -> list[str]:
        """A job for each config. They share one copy of their files."""
        return list(self.submit_lazily(configs, in_place=in_place))

    def submit_lazily(self, configs: Sequence["Config"], *, in_place: bool) -> Iterator[str]:
        """Starts each job when its id is asked for."""
        from trainer.cluster.jobs.package import pack

        for config in configs:
            self._check_room(config)
        package = pack(configs, ship=not in_place, same_disk=self.gateway.is_local)
        name = f"_ray_pkg_{package.digest}.zip"
        for index, config in enumerate(configs):
            if not self.gateway.request("GET", f"/api/packages/gcs/{name}").ok:  # Ray drops one that no job uses
                self.gateway.request("PUT", f"/api/packages/gcs/{name}", data=package.archive)
            stem = "-".join(re.findall("[a-z0-9]+", config.name.lower()))[:40].rstrip("-") or "job"
            job = f"{stem}-{secrets.token_hex(3)}"
            orders = {"name": config.name, "package": package.digest, "config": f"{index}.yaml"}
            self._start(job, orders | {"output": config.output}, {"working_dir": f"gcs://{name}"})
            yield job

    def resume(self, job: str, overrides: Sequence[str] = ()) -> None:
        """Continues a job under the same id, also one whose record went with an earlier head."""
        attempts = self._attempts(job)
        record = attempts[-1] if attempts else None
        if record and record["status"] not in RAY_ENDINGS:
            raise InputError(f"{job} is still running. `shardgrad stop {job}` stops it.")
        if record and not self.gateway.list_files(f"{KEY}/{job}/*"):
            raise InputError(f"{job} ended before it began, so there is nothing to resume. Submit it again.")
        if overrides and (saved := self.gateway.read(f"{KEY}/{job}/{RUN}/config.yaml")):
            import yaml

            from trainer.api import check_resumable
            from trainer.config import load

            check_resumable(overrides)
            self._check_room(load(yaml.safe_load(saved), overrides))  # a mistake here leaves the job as it was
        orders = {"name": job} | (json.loads(record["metadata"][KEY]) if record else {})
        self._start(attempt_id(job, len(attempts)), orders | {"overrides": list(overrides)}, {})
        while not record and not self.gateway.list_files(f"{KEY}/{job}/*"):  # a new head shows them once a driver ran
            if (record := self._record(job)) and record["status"] in RAY_ENDINGS:
                self.gateway.request("DELETE", f"/api/jobs/{job}")
                raise self._unknown(job)
            record = None
            time.sleep(POLL_SECONDS)

    def all(self) -> list[Status]:
        """Oldest first."""
        listed = self.gateway.request("GET", "/api/jobs/").json()
        attempts = sorted(filter(_is_ours, listed), key=lambda each: each["start_time"])
        records = {job_of(each["submission_id"]): each for each in attempts}
        earlier = {PurePosixPath(path).parts[1] for path in self.gateway.list_files(f"{KEY}/*/{RUN}/status.json")}
        with ThreadPoolExecutor(8) as threads:
            statuses = threads.map(lambda job: self._status(job, records.get(job)), earlier | records.keys())
        return sorted(statuses, key=lambda status: status["submitted"])

    def status(self, job: str) -> Status:
        """The fields of status.json, with `job` and the time at which it was `submitted`."""
        return self._status(job, self._record(job))

    def logs(self, job: str, *, follow: bool = False) -> Iterator[str]:
        shown = 0
        while True:
            if not (attempts := self._attempts(job)):
                self.status(job)
                raise InputError(f"The log of {job} went with the cluster's earlier head.")
            answers = [self.gateway.request("GET", f"/api/jobs/{each['submission_id']}/logs") for each in attempts]
            text = _by_id("".join(answer.json()["logs"] for answer in answers if answer.ok), job)
            yield text[shown:]
            shown = max(shown, len(text))
            if not follow or attempts[-1]["status"] in RAY_ENDINGS:
                return
            time.sleep(2 * POLL_SECONDS)

    def stop(self, jobs: Sequence[str]) -> list[Status]:
        """Returns once they have written their checkpoints and ended."""
        for job in jobs:
            record = self._record(job)
            if self._status(job, record)["state"] not in ENDED and record:
                self.gateway.request("POST", f"/api/jobs/{record['submission_id']}/stop")
        return [self.wait(job) for job in jobs]

    def has_ended(self, job: str) -> bool:
        """Whether its process is gone, and so its run folder is complete."""
        return not (record := self._record(job)) or record["status"] in RAY_ENDINGS

    def wait(self, job: str) -> Status:
        while not self.has_ended(job):
            time.sleep(POLL_SECONDS)
        return self.status(job)

    def fetch(self, job: str, folder: Path | None = None) -> Path:
        """Copies the run folder, whole or not at all. By default it goes to the config's `output`, or under runs/."""
        status, record = self.status(job), self._record(job)
        if folder is None:
            folder = Path((record and json.loads(record["metadata"][KEY]).get("output")) or Path("runs", job))
        root = PurePosixPath(KEY, job, RUN)
        if not (listed := self.gateway.list_files(f"{root}/**/*")):
            raise InputError(f"{job} has no run folder: it is {status['state']}. {status['error'] or ''}".strip())
        if _holds(folder, status):
            return folder
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise InputError(f"{folder} exists, and is never overwritten. Choose another folder with -o.")
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fetch-", dir=folder.absolute().parent) as draft:
            for path in listed:
                parts = PurePosixPath(path).relative_to(root).parts
                if not path.endswith("/") and not any(part.startswith(".") for part in parts):  # no drafts, and no ..
                    self._download(path, Path(draft, RUN, *parts), may_vanish=status["state"] not in ENDED)
            Path(draft, RUN).rename(folder)
        return folder

    def _check_room(self, config: "Config") -> None:
        """Another cluster may grow, but that of `up` never will."""
        need = config.cluster.demand()["CPU"]
        if self.gateway.is_local and need > (cpus := self.gateway.cpus()):
            raise InputError(
                f"The job needs {need:g} CPUs, and the cluster has {cpus}. "
                f"Lower cluster.workers, or start the cluster with `shardgrad up --cpus {need:g}`."
            )

    def _download(self, path: str, target: Path, *, may_vanish: bool) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with target.open("wb") as file:
                file.writelines(self.gateway.stream(path))
            if not target.stat().st_size and not self.gateway.list_files(glob.escape(path)):
                raise RunError(f"{target.name} is gone.")
        except RunError as error:
            hint = " The job is running and may have replaced that file: fetch again." if may_vanish else ""
            raise RunError(f"{error}{hint}") from None

    def _start(self, attempt: str, orders: dict[str, Any], environment: dict[str, Any]) -> None:
        request = {
            "submission_id": attempt,
            "entrypoint": ENTRYPOINT,
            "runtime_env": environment | {"env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)}},
            "metadata": {KEY: json.dumps(orders)},
        }
        self.gateway.request("POST", "/api/jobs/", json=request)

    def _record(self, job: str) -> dict[str, Any] | None:
        return next(reversed(self._attempts(job)), None)

    def _attempts(self, job: str) -> list[dict[str, Any]]:
        """Ray's records of a job: one for its submission, and one for each time that it was resumed."""
        if not ID.fullmatch(job):
            raise self._unknown(job)
        records: list[dict[str, Any]] = []
        while True:
            response = self.gateway.request("GET", f"/api/jobs/{attempt_id(job, len(records))}")
            if not (response.ok and _is_ours(response.json())):
                return records
            records.append(response.json())

    def _status(self, job: str, record: dict[str, Any] | None) -> Status:
        content = _by_id((self.gateway.read(f"{KEY}/{job}/{RUN}/status.json") or b"").decode(), job)
        if record is None:
            if not content:
                raise self._unknown(job)
            status = json.loads(content)
            if status["state"] not in ENDED:
                status |= _ended("failed", f"Lost with the cluster's head. `shardgrad resume {job}` continues it.")
            return {"job": job, "submitted": status["updated"]} | status

        submitted, ending = record["start_time"] / 1000, RAY_ENDINGS.get(record["status"])
        status = json.loads(content) if content else blank_status(job, json.loads(record["metadata"][KEY])["name"])
        if not content or status["updated"] < submitted:  # the driver has not come as far as training
            waiting = None if ending else self.gateway.read(f"{KEY}/{job}/{WAITING}")
            status |= _ended("starting", None) | {"activity": waiting.decode() if waiting else None}
        if ending and status["state"] not in ENDED:
            status |= _ended(ending, _cause(job, record) if ending == "failed" else None)
        return {"job": job, "submitted": submitted} | status

    def _unknown(self, job: str) -> InputError:
        return InputError(f"There is no job {job!r} on {self.gateway.url}. `shardgrad jobs` lists them.")


def _is_ours(record: dict[str, Any]) -> bool:
    return record["type"] == "SUBMISSION" and KEY in (record["metadata"] or {})


def _by_id(text: str, job: str) -> str:
    """A run's advice names its folder, which is on the head."""
    return re.sub(r"`shardgrad resume [^`\n]+`", f"`shardgrad resume {job}`", text)


def _ended(state: str, error: str | None) -> Status:
    return {"state": state, "error": error, "activity": None, "seconds_left": None, "processes": []}


def _cause(job: str, record: dict[str, Any]) -> str:
    if (record["driver_exit_code"] or -1) < 0:
        return f"The job's process was lost. `shardgrad resume {job}` continues it from its last checkpoint."
    last_line = record["message"].strip().splitlines()[-1]
    return last_line + " Install shardgrad on every node." * ("No module named 'trainer" in last_line)


def _holds(folder: Path, status: Status) -> bool:
    """Whether this is the job's own folder, on a shared disk, or a copy that is up to date."""
    try:
        there = json.loads((folder / "status.json").read_bytes())
        return there["run"] == status["run"] and there["updated"] >= status["updated"]
    except (OSError, ValueError, KeyError):
        return False
