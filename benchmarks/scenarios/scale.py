"""More workers than cores, and larger tables."""

from dataclasses import replace
from functools import partial

from benchmarks.scenarios.runs import best_speeds, jobs
from benchmarks.training.workloads import CTR, IMAGE


def crowd() -> None:
    """16 workers on the two cores, beside 2."""
    with jobs(replace(IMAGE, batch=2048, epochs=4)) as job:
        two, sixteen = best_speeds(job, partial(job, "cluster.workers=16"), repeats=1)
    print(f"2 workers: {two:,.0f} samples/s; 16 workers: {sixteen:,.0f}, or {sixteen / two:.0%}")


def tables() -> None:
    """The step of `ctr` with 100,000 and with 20 million table rows, for skewed and for uniform values."""
    for skew in (CTR.skew, None):
        with jobs(replace(CTR, skew=skew, epochs=2)) as job:
            sizes = (
                f'data.features={{"c*": {{type: hashed, buckets: {rows // CTR.hashed}}}}}'
                for rows in (10**5, 2 * 10**7)
            )
            small, large = best_speeds(*(partial(job, size) for size in sizes), repeats=1)
        times = " and ".join(f"{CTR.batch / speed * 1e3:.2f} ms" for speed in (small, large))
        print(f"{'skewed' if skew else 'uniform'}: {times}, {small / large:.2f} times")
