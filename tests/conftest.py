import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test reads or writes the user's cache, or finds the user's cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHARDGRAD_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SHARDGRAD_HOME", str(tmp_path_factory.mktemp("home")))
        for name in {"RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"} & os.environ.keys():
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def shared_data():
    """A folder of public data sets beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def shardgrad():
    """Runs the real command, checks its exit status and that it showed no traceback."""

    def run(*arguments, status=0, env=None, **options):
        command = [sys.executable, "-m", "trainer", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | (env or {})
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, **options)
        assert result.returncode == status and "Traceback" not in result.stderr, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def write_churn():
    """Writes a small binary problem and its config into a folder, and returns the config's path."""

    def write(folder, name="churn"):
        rng = np.random.default_rng(0)
        lines = ["id,tenure,plan,left"]
        for index, (tenure, plan) in enumerate(zip(rng.normal(size=600), rng.integers(0, 3, 600), strict=True)):
            left = tenure + plan + rng.normal(scale=0.3) > 1
            lines.append(f"=c{index},{tenure:.3f},{'abc'[plan]},{'yes' if left else 'no'}")
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")
        config = {
            "data": {"train": f"{name}.csv", "target": "left", "ignore": ["id"], "validation": 0.2},
            "model": {"type": "linear"},
            "optimizer": {"type": "sgd", "lr": 0.5},
            "training": {"epochs": 5, "batch_size": 32, "early_stopping": 0},
            "cluster": {"workers": 1},
        }
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
        return folder / f"{name}.yaml"

    return write


@pytest.fixture
def s3(monkeypatch):
    """A client of a local S3 server, which has the empty bucket `lake`."""
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, endpoint)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    client = pytest.importorskip("boto3").client("s3", endpoint_url=endpoint, region_name="us-east-1")
    client.create_bucket(Bucket="lake")
    yield client
    client.delete_objects(
        Bucket="lake",
        Delete={"Objects": [{"Key": x["Key"]} for x in client.list_objects_v2(Bucket="lake")["Contents"]]},
    )  # moto keeps its buckets for as long as the process lives
    server.stop()
