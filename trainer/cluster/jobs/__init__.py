"""Training as jobs on Ray's Jobs API. `client` runs where the user is, `driver` on the cluster's head.

A job's files lie on the head, under `jobs/ID` of the shardgrad home. That folder is linked into Ray's log folder,
whose files Ray serves, so watching and fetching need neither a shared disk nor a server of our own.
"""

from pathlib import Path

from trainer.monitor.files import home

KEY = "shardgrad"  # names our entry in a job's metadata, and the link in Ray's log folder
RUN = "run"  # the run folder, or a link to the config's `output`
WAITING = "waiting"  # while the job is in the queue: a line that says so


def attempt_id(job: str, earlier: int) -> str:
    """Each resumption is a job of its own to Ray, which may mark a reused id as failed when the old one is reaped."""
    return f"{job}.{earlier + 1}" if earlier else job


def job_of(attempt: str) -> str:
    return attempt.partition(".")[0]


def serve_jobs_through(logs: Path) -> Path:
    """Links the folder of all jobs into Ray's log folder, and returns it."""
    jobs = home() / "jobs"
    jobs.mkdir(parents=True, exist_ok=True)
    try:
        (logs / KEY).symlink_to(jobs)
    except FileExistsError:
        return (logs / KEY).resolve()
    return jobs
