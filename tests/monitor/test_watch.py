import io
import json
import socket
import time
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from trainer import events
from trainer.config import load
from trainer.errors import InputError
from trainer.monitor import exporter
from trainer.monitor.watcher import watch

PROCESSES = [events.Process("controller", 0, "here", 1), *(events.Process("worker", n, "here", 2 + n) for n in (0, 1))]


def config(**settings):
    return load({"data": {"train": "rows.csv", "target": "y"}, **settings})


def started(step=0, restarts=0):
    return events.Started(config(), step, 10 * step, 100, 10, restarts, PROCESSES)


def advanced(step, staleness, loss=0.5):
    seconds = [dict.fromkeys(events.PHASES, 0.25)] * 2
    return events.Advanced(step, 10 * step, step / 10, loss, 0.1, 2.0, staleness, seconds)


def epoch(number, loss=0.5):
    return events.EpochEnded(number, 10 * number, float(number), loss, {"loss": loss, "auc": float("nan")})


def status(folder):
    return json.loads((folder / "status.json").read_text())


def history(folder):
    return [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]


def scrape(url):
    with urllib.request.urlopen(url) as response:
        return [each for family in text_string_to_metric_families(response.read().decode()) for each in family.samples]


def totals(folder):
    return {each.name.removeprefix("shardgrad_"): each.value for each in scrape(status(folder)["metrics_url"])}


def test_status_follows_the_run(tmp_path):
    with watch(config(), tmp_path, show=False) as observe:
        assert status(tmp_path)["state"] == "starting"
        observe(started())
        assert status(tmp_path)["state"] == "running"
        assert status(tmp_path)["processes"][2] == {"role": "worker", "rank": 1, "host": "here", "pid": 3}
        observe(advanced(20, [20]))
        deadline = time.monotonic() + 30
        while status(tmp_path)["step"] == 0 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert [status(tmp_path)[key] for key in ("step", "samples_per_second", "seconds_left")] == [20, 100, 8]
        observe(events.Ended("finished", {}))
        assert status(tmp_path)["state"] == "finished"


@pytest.mark.parametrize(("error", "state"), [(InputError("no file"), "failed"), (KeyboardInterrupt(), "stopped")])
def test_an_exception_is_recorded_as_the_end(tmp_path, error, state):
    with pytest.raises(type(error)), watch(config(), tmp_path, show=False):
        raise error
    assert status(tmp_path)["state"] == state


def test_replayed_steps_count_once_and_counters_never_fall(tmp_path):
    with watch(config(), tmp_path, show=False) as observe:
        seen = []
        for event in [
            started(),
            advanced(30, [10, 20]),
            events.Recovering(1, "worker 1 died"),
            started(10, restarts=1),
            advanced(25, [15]),
            advanced(40, [7, 3, 5]),
        ]:
            observe(event)
            seen.append(totals(tmp_path))
    assert [each["steps_total"] for each in seen] == [0, 30, 30, 30, 30, 40]
    assert [each["gradient_staleness_count"] for each in seen] == [0, 30, 30, 30, 30, 40]
    assert (seen[-1]["samples_total"], seen[-1]["restarts_total"], seen[-1]["workers"]) == (400, 1, 2)


def test_history_holds_each_epoch_once_through_recovery_a_cut_line_and_resuming(tmp_path):
    with watch(config(), tmp_path, show=False) as observe:
        for event in [started(), epoch(1), epoch(2), epoch(3), started(15), epoch(2, 0.4)]:
            observe(event)
    run = status(tmp_path)["run"]
    assert [line["train_loss"] for line in history(tmp_path)] == [0.5, 0.4]
    with (tmp_path / "history.jsonl").open("a") as file:
        file.write('{"epoch": 3, "st')
    with watch(config(), tmp_path, show=False) as observe:
        for event in [started(20), epoch(2, 0.3), epoch(3, 0.2)]:
            observe(event)
    assert [line["train_loss"] for line in history(tmp_path)] == [0.5, 0.3, 0.2]
    assert history(tmp_path)[-1] == {
        "epoch": 3, "step": 30, "seconds": 3, "train_loss": 0.2, "validation_loss": 0.2, "validation_auc": None,
    }  # fmt: skip
    assert status(tmp_path)["run"] == run


def test_the_timeline_of_a_long_run_stays_small(tmp_path):
    with watch(config(), tmp_path, show=False) as observe:
        observe(started())
        for step in range(1, 20_001):
            observe(advanced(step, [1]))
        observe(events.Ended("finished", {}))
    records = [json.loads(line) for line in (tmp_path / "timeline.jsonl").read_text().splitlines()]
    assert len(records) < 1500
    assert (records[-1]["step"], records[-1]["staleness"], records[-1]["loss"]) == (20_000, {"0": 20_000}, 0.5)


def test_two_runs_both_serve_and_their_last_values_stay_at_the_exporter(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDGRAD_HOME", str(tmp_path))
    name = 'a "b"\n\\{c}/..'
    (first := tmp_path / "first").mkdir()
    (second := tmp_path / "second").mkdir()
    with exporter.export("127.0.0.1", 0) as url:
        with watch(config(name=name), first, show=False) as one, watch(config(name=name), second, show=False) as two:
            for observe, steps in [(one, 3), (two, 4)]:
                observe(started())
                observe(advanced(steps, [steps]))
                observe(events.Ended("finished", {}))
            assert (totals(first)["steps_total"], totals(second)["steps_total"]) == (3, 4)
        counts = {each.labels["run"]: each.value for each in scrape(url) if each.name == "shardgrad_steps_total"}
        assert counts == {status(first)["run"]: 3, status(second)["run"]: 4}
        assert all(run.startswith(name) for run in counts)
        monkeypatch.setattr(exporter, "KEEP_SECONDS", -1)
        assert scrape(url) == []


def test_a_chosen_port_that_is_taken_is_an_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = config(metrics={"port": taken.getsockname()[1]})
        with pytest.raises(InputError, match="Cannot serve metrics"), watch(settings, tmp_path, show=False):
            pass


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_shown_and_notes_stay_text(tmp_path, monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with watch(config(), tmp_path, show=True) as observe:
        for event in [events.Preparing("Reading", 0.5), events.Note("[/bold] :smile:"), started(), advanced(20, [20])]:
            observe(event)
        observe(events.Ended("finished", {}))
    assert "[/bold] :smile:" in screen.getvalue()
    assert "epoch 2  loss 0.5  100 rows/s" in screen.getvalue()
    assert ("\x1b" in screen.getvalue()) == terminal
