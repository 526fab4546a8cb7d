"""python -m benchmarks.scenarios NAME"""

from cyclopts import App

from benchmarks.scenarios import faults, hosts, real_data, scale, straggler
from benchmarks.training.machine import keep_to_cores

app = App(name="python -m benchmarks.scenarios", version_flags=[])
for scenario in (
    faults.recovery,
    faults.checkpoints,
    hosts.hosts,
    scale.crowd,
    scale.tables,
    straggler.async_speed,
    straggler.straggler,
    real_data.to_loss,
    real_data.async_loss,
):
    app.command(scenario)

if __name__ == "__main__":
    keep_to_cores()
    app()
