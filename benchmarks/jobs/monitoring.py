"""What monitoring costs a two-worker run: with every monitor, an exporter and a scrape each 2 s, and with none.

    python -m benchmarks.jobs.monitoring [REPEATS]

The monitors, the exporter and the scraper all run in the controller's process, so its CPU time counts them all.
"""

import contextlib
import os
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import requests

import trainer
from benchmarks.jobs.__main__ import write_job
from trainer import api, events
from trainer.monitor import exporter
from trainer.monitor.watcher import watch

SETTINGS = ["data.validation=0", "training.max_steps=80000", "training.batch_size=256"]


@contextlib.contextmanager
def monitors(*arguments, **options):
    def scrape():
        while not done.wait(2):
            requests.get(url, timeout=10).raise_for_status()

    done = threading.Event()
    with exporter.export("127.0.0.1", 0) as url, watch(*arguments, **options) as observe:
        (scraper := threading.Thread(target=scrape)).start()
        yield observe
        done.set()
        scraper.join()


def measure(config, monitored):
    """Rows a second, and the share of one core that the controller's process took."""
    clocks = []

    @contextlib.contextmanager
    def timed(*arguments, **options):
        with monitors(*arguments, **options) if monitored else contextlib.nullcontext(lambda _: None) as observe:

            def observe_and_time(event):
                observe(event)
                if isinstance(event, events.Advanced):
                    clocks.append((time.perf_counter(), time.process_time()))

            yield observe_and_time

    with mock.patch.object(api, "watch", timed):
        summary = trainer.train(config, SETTINGS, show=False).summary
    wall, cpu = (last - first for first, last in zip(clocks[0], clocks[-1], strict=True))
    return summary["samples_per_second"], cpu / wall


def main(repeats):
    results = {False: [], True: []}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ |= {"SHARDGRAD_HOME": scratch, "SHARDGRAD_CACHE": scratch}
        write_job(Path("job"), seed=0, rows=200_000)
        for _ in range(repeats):
            for monitored, measured in results.items():
                measured.append(measure("job/job.yaml", monitored))
    for monitored, measured in results.items():
        speeds, shares = zip(*measured, strict=True)
        print(
            f"{'with' if monitored else 'without':8} median {statistics.median(speeds):,.0f} rows/s "
            f"({min(speeds):,.0f} to {max(speeds):,.0f}); the controller took {statistics.median(shares):.2%} of a core"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
