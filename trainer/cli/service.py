"""Commands for a cluster and its jobs."""

import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from trainer.cli.options import OUTPUT, Address, InPlace, Json, Override
from trainer.cli.results import print_table
from trainer.errors import InputError, RunError
from trainer.monitor.status import ENDED
from trainer.monitor.wording import duration, number, scores

if TYPE_CHECKING:
    from trainer.cluster.jobs.client import Jobs

PORT = Parameter(validator=validators.Number(gte=0, lte=65535))


def up(
    *,
    cpus: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    port: Annotated[int | None, PORT] = None,
) -> None:
    """Start a local cluster that takes jobs, with Prometheus and Grafana where they are installed.

    Args:
        cpus: How many workers may train at once. Default: the cores.
        port: The port for jobs. Default: 8265, or a free one.
    """
    from trainer.cluster import local

    was_up = local.running()
    cluster = local.up(cpus, port)
    _say(
        f"The cluster {'was up already' if was_up else 'is up'}, with {cluster['cpus']} CPUs. `shardgrad down` ends it."
    )
    absent = {
        "prometheus": "not installed",
        "grafana": "not installed" if "prometheus" in cluster else "needs Prometheus",
    }
    print_table(
        (name, cluster.get(name) or absent[name]) for name in ("jobs", "address", "metrics", "prometheus", "grafana")
    )


def down() -> None:
    """End what `up` started. Its jobs write a checkpoint first, and can be resumed after the next `up`."""
    from trainer.cluster import local

    if not (cluster := local.running()):
        _say("No cluster of `shardgrad up` is running.")
        return
    try:
        client = _jobs(cluster["jobs"])
        for stopped in client.stop([each["job"] for each in reversed(client.all()) if each["state"] not in ENDED]):
            _say(f"{stopped['job']} {stopped['state']} at step {stopped['step']:,}.")
    except (InputError, RunError) as error:
        _say(f"Its jobs keep only their last checkpoints. {error}")
    local.down(cluster)
    _say("The cluster is down.")


def submit(config: Path, /, *overrides: Override, address: Address = None, in_place: InPlace = False) -> None:
    """Hand a job to a cluster, with its config, model file and small data, and print its id."""
    from trainer.config import load

    checked = load(config, overrides)
    (job,) = _jobs(address or checked.cluster.address).submit([checked], in_place=in_place)
    _say(f"Submitted. To watch it: shardgrad status {job}")
    print(job)


def jobs(*, address: Address = None, json: Json = False) -> None:
    """List a cluster's jobs, oldest first."""
    statuses = _jobs(address).all()
    if json:
        _print_json(statuses)
        return
    rows = [
        (
            each["job"],
            each["state"],
            _steps(each),
            number(each["loss"]),
            duration(each["seconds_left"]),
            each["activity"] or "",
        )
        for each in statuses
    ]
    print_table([("job", "state", "step", "loss", "time left", ""), *rows])


def status(job: str, /, *, address: Address = None, json: Json = False) -> None:
    """Show a job's progress, loss and time left."""
    status = _jobs(address).status(job)
    if json:
        _print_json(status)
        return
    rows = {
        "job": job,
        "state": ": ".join(filter(None, [status["state"], status["activity"]])),
        "step": status["total_steps"] and f"{_steps(status)}, epoch {status['epoch']}",
        "loss": status["loss"] is not None and number(status["loss"]),
        "validation": scores(status["validation"]),
        "speed": status["samples_per_second"] and f"{status['samples_per_second']:,.0f} rows/s",
        "time left": status["seconds_left"] and duration(status["seconds_left"]),
        "restarts": status["restarts"],
        "metrics": status["state"] == "running" and status["metrics_url"],
    }
    print_table(row for row in rows.items() if row[1])
    if status["error"]:
        print(status["error"])


def logs(job: str, /, *, follow: Annotated[bool, Parameter(alias="-f")] = False, address: Address = None) -> None:
    """Print a job's output.

    Args:
        follow: Keep printing until the job ends.
    """
    for text in _jobs(address).logs(job, follow=follow):
        print(text, end="", flush=True)


def stop(job: str, /, *, address: Address = None) -> None:
    """Stop a job, after a checkpoint. `resume` continues it."""
    (status,) = _jobs(address).stop([job])
    print(f"{job} {status['state']} at step {status['step']:,}.")


def fetch(job: str, /, *, output: Annotated[Path | None, OUTPUT] = None, address: Address = None) -> None:
    """Bring a job's run folder home.

    Args:
        output: A new folder. Default: the config's `output`, or runs/JOB.
    """
    print(_jobs(address).fetch(job, output))


def exporter(*, host: str = "127.0.0.1", port: Annotated[int, PORT] = 9463) -> None:
    """Serve the metrics of all this host's runs on one port. `up` does so by itself; run it on another cluster's head.

    Args:
        host: The address to listen on. Default: 127.0.0.1.
        port: Default: 9463.
    """
    from trainer.monitor.exporter import export

    with export(host, port) as url:
        print(url, flush=True)
        threading.Event().wait()


def _jobs(address: str | None) -> "Jobs":
    from trainer.cluster.jobs.client import Jobs

    return Jobs(address)


def _steps(status: dict[str, Any]) -> str:
    return f"{status['step']:,}" + (f"/{status['total_steps']:,}" if status["total_steps"] else "")


def _print_json(value: Any) -> None:
    from trainer.monitor.files import to_json

    print(to_json(value, indent=2))


def _say(text: str) -> None:
    print(text, file=sys.stderr)
