import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from trainer.config import load

DEPLOY = Path(__file__).parents[2] / "deploy"
OBJECTS = [each for path in sorted(DEPLOY.glob("kubernetes/*.yaml")) for each in yaml.safe_load_all(path.read_text())]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def of_kind(kind):
    return [each for each in OBJECTS if each["kind"] == kind]


@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_accepts_the_config_and_the_alerts(arguments):
    subprocess.run([program("promtool"), *arguments.split()], cwd=DEPLOY / "prometheus", check=True)


def test_compose_needs_a_token_and_publishes_only_on_localhost():
    command = [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config"]
    refused = subprocess.run(command, env=os.environ | {"RAY_AUTH_TOKEN": ""}, capture_output=True, text=True)
    assert refused.returncode and "set RAY_AUTH_TOKEN" in refused.stderr
    resolved = subprocess.check_output(command, env=os.environ | {"RAY_AUTH_TOKEN": "secret"})
    services = yaml.safe_load(resolved)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == 3 and all("127.0.0.1" in str(port) for port in ports)
    assert services["worker"]["environment"]["RAY_AUTH_TOKEN"] == "secret"
    assert services["grafana"]["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"


def test_pods_fit_the_kubernetes_schema_and_have_shared_memory():
    validate = pytest.importorskip("kubernetes_validate").validate
    clusters = [of_kind("RayCluster")[0]["spec"], of_kind("RayJob")[0]["spec"]["rayClusterSpec"]]
    groups = [group for each in clusters for group in (each["headGroupSpec"], *each["workerGroupSpecs"])]
    pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}} | each["template"] for each in groups]
    for each in [*pods, *of_kind("PersistentVolumeClaim"), *of_kind("ConfigMap")]:
        validate(each, "1.33", strict=True)
    for pod in pods:
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in pod["spec"]["containers"][0]["volumeMounts"]}
        assert mounts["/dev/shm"]["emptyDir"]["medium"] == "Memory"
    assert all(each["authOptions"] == {"mode": "token"} for each in clusters)

    monitor = of_kind("PodMonitor")[0]["spec"]
    for head in (each["headGroupSpec"]["template"] for each in clusters):
        assert monitor["selector"]["matchLabels"].items() <= head["metadata"]["labels"].items()
        ports = [port["name"] for container in head["spec"]["containers"] for port in container.get("ports", [])]
        assert monitor["podMetricsEndpoints"][0]["port"] in ports


def test_the_ray_job_holds_a_valid_config():
    assert load(yaml.safe_load(of_kind("ConfigMap")[0]["data"]["config.yaml"])).cluster.address == "auto"
