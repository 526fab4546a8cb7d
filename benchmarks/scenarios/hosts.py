"""Two hosts, which are network namespaces on this machine. Needs root."""

from contextlib import ExitStack

from benchmarks.namespaces import Hosts
from benchmarks.scenarios.runs import jobs
from benchmarks.training import measure
from benchmarks.training.job import SUMMARY
from benchmarks.training.systems import OURS, command, peer_command
from benchmarks.training.workloads import MAIN


def hosts() -> None:
    """A worker on each host, beside DDP."""
    with Hosts(2) as ours, Hosts(2) as theirs:
        for host in range(2):
            ours.start(host, cpus=1)
        for workload in MAIN:
            with jobs(workload) as job:
                run = job(f"cluster.address={ours.address}", f"training.epochs={min(workload.epochs, 20)}")
                peer, before = job(), ours.sent(1)
                with measure.launched([*ours.inside(0), *command(OURS, run)], ours.environment):
                    pass
                sent = (ours.sent(1) - before) / measure.read(run, SUMMARY)["steps"]
                with ExitStack() as ranks:
                    for rank in range(2):
                        arguments = [*theirs.inside(rank), *peer_command("ddp:run_rank", peer)]
                        environment = theirs.environment | {"RANK": str(rank), "BENCHMARK_DEVICE": "eth0"}
                        ranks.enter_context(measure.launched(arguments, environment))
                speed, ddp = (measure.read(each, SUMMARY)["samples_per_second"] for each in (run, peer))
                print(f"{workload.name}: {speed:,.0f} samples/s, DDP {ddp:,.0f}, {speed / ddp:.1f} times")
                print(f"  a step takes {workload.batch / speed * 1e6:,.0f} µs, and a host sends {sent:,.0f} bytes")
