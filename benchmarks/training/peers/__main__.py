"""The process in which a peer runs."""

import sys
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.training.job import Job
from benchmarks.training.workloads import WORKLOADS

if __name__ == "__main__":
    entry, workload, data, output, seconds = sys.argv[1:]
    job = Job(WORKLOADS[workload], Path(data), Path(output), float(seconds))
    job.output.mkdir()
    resolve_name(f"{__package__}.{entry}")(job)
