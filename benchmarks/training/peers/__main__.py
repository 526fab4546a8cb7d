"""The process in which a peer runs."""

import sys
from pkgutil import resolve_name

from benchmarks.training.job import Job

if __name__ == "__main__":
    entry, job = sys.argv[1], Job.from_json(sys.argv[2])
    job.output.mkdir(exist_ok=True)
    resolve_name(f"{__package__}.{entry}")(job)
