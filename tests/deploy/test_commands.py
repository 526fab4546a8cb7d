"""The deployments' commands, run outside containers: in a namespace that has no way out and ends with the test."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
ENCLOSED = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
HEAD = "10.99.0.1"


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("aiohttp_cors"), reason="needs the extra `cluster`")
def test_the_compose_services_and_the_ray_job_train(tmp_path, write_churn):
    if not shutil.which("unshare") or subprocess.run([*ENCLOSED, "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs iproute2 and the right to make namespaces")
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    *_, ray_job = yaml.safe_load_all((DEPLOY / "kubernetes" / "rayjob.yaml").read_text())
    config = write_churn(tmp_path)
    entrypoint = ray_job["spec"]["entrypoint"].replace("/etc/shardgrad/config.yaml", str(config))

    def command(service):
        text = shlex.join(services[service]["command"])
        return text.replace("head:", f"{HEAD}:").replace("${WORKER_CPUS:-2}", "2")

    script = f"""
        ip link set lo up && ip address add {HEAD}/32 dev lo
        {command("head")} --node-ip-address={HEAD} >head.log 2>&1 &
        {command("exporter")} >exporter.log 2>&1 &
        until {shlex.join(services["head"]["healthcheck"]["test"][1:])}; do sleep 1; done
        {command("worker")} --node-ip-address={HEAD} --dashboard-agent-listen-port=0 >worker.log 2>&1 &
        export RAY_ADDRESS=http://127.0.0.1:8265
        job=$(SHARDGRAD_HOME=elsewhere shardgrad submit churn.yaml cluster.workers=2)
        shardgrad logs $job -f
        SHARDGRAD_HOME=elsewhere shardgrad fetch $job -o submitted
        ray job submit -- {entrypoint} cluster.address=auto cluster.workers=2 output={tmp_path / "ray-job"}
        python -c 'import requests; print(requests.get("http://127.0.0.1:9463/metrics").text)' >metrics.txt
    """
    # As the Dockerfile sets them up.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    environment = dict(re.findall(r"(RAY_USAGE\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text()))
    with tempfile.TemporaryDirectory() as short:
        environment |= {"HOME": str(tmp_path), "RAY_TMPDIR": short, "RAY_AUTH_TOKEN": "secret"}
        environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        subprocess.run([*ENCLOSED, "bash", "-ec", script], cwd=tmp_path, env=environment, timeout=240, check=True)

    first, second = (json.loads((tmp_path / run / "summary.json").read_text()) for run in ("submitted", "ray-job"))
    assert first["state"] == "finished" and first["metrics"] == second["metrics"]
    assert re.findall(r"^shardgrad_steps_total\S+ (\S+)", (tmp_path / "metrics.txt").read_text(), re.M) == ["75.0"] * 2
