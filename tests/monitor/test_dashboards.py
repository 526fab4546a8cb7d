import os
import shutil
from pathlib import Path

import pytest
import yaml

from trainer.cluster.local import free_port
from trainer.monitor import dashboards


@pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed")
def test_grafana_is_given_its_files_and_prometheus_and_a_failure_is_told(tmp_path, monkeypatch):
    """Debian has no Grafana, so a script stands in for it, records its settings and ends."""
    (tmp_path / "grafana").write_text("#!/bin/sh\nenv\n")
    (tmp_path / "grafana").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("SHARDGRAD_HOME", str(tmp_path))
    monkeypatch.setenv("RAY_AUTH_TOKEN", "secret")
    with dashboards.running(tmp_path, f"http://127.0.0.1:{free_port(0)}/metrics", lambda _: free_port(0)) as programs:
        prometheus, grafana = programs
        grafana.process.wait(30)
        assert "grafana.log" in grafana.whereabouts and prometheus.whereabouts == prometheus.url
    assert prometheus.process.poll() is not None

    given = dict(line.partition("=")[::2] for line in (tmp_path / "grafana.log").read_text().splitlines())
    provisioning = Path(given["GF_PATHS_PROVISIONING"])
    (source,) = yaml.safe_load((provisioning / "datasources" / "prometheus.yaml").read_text())["datasources"]
    (provider,) = yaml.safe_load((provisioning / "dashboards" / "shardgrad.yaml").read_text())["providers"]
    assert given[source["url"].removeprefix("$")] == prometheus.url
    assert Path(given[provider["options"]["path"].removeprefix("$")], "shardgrad.json").is_file()
    assert given["GF_SERVER_HTTP_ADDR"] == "127.0.0.1" and "RAY_AUTH_TOKEN" not in given
