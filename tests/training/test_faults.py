"""Real processes on a private Ray, killed and stopped."""

import contextlib
import os
import random
import signal
import time

import psutil
import pytest

import trainer


@pytest.fixture(scope="module")
def undisturbed(long_config, parameters, tmp_path_factory):
    run = trainer.train(long_config, ["cluster.workers=2", f"output={tmp_path_factory.mktemp('whole')}"], show=False)
    return parameters(run.path).tobytes(), run.summary


@pytest.fixture
def start(command, long_config, tmp_path):
    def started(*overrides, name="run"):
        folder = tmp_path / name
        return command(folder, "train", long_config, f"output={folder}", "cluster.workers=2", *overrides)

    return started


def ray_workers(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            found += [process] * "".join(process.cmdline()).startswith("ray::")
    return found


def assert_gone(processes):
    def lives(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 20
    while any(map(lives, processes)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not list(filter(lives, processes))


def harass(run, rng, faults, hangs=0.0):
    """Picks victims and moments, those of starting and recovering included. Returns how many faults it made."""
    made, seen = 0, set()
    with contextlib.suppress(psutil.NoSuchProcess):
        while made < faults and run.poll() is None:
            time.sleep(rng.uniform(0, 2.5))
            seen |= set(run.children(recursive=True))
            if victims := ray_workers(run.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    rng.choice(victims).send_signal(signal.SIGSTOP if rng.random() < hangs else signal.SIGKILL)
                    made += 1
    run.finish()
    assert_gone(seen)
    return made


def test_a_killed_worker_changes_nothing(start, undisturbed, parameters):
    run = start()
    run.until(lambda: any(run.folder.glob("checkpoints/*/manifest.json")))
    os.kill(run.workers()[0]["pid"], signal.SIGKILL)
    summary = run.finish()
    assert parameters(run.folder).tobytes() == undisturbed[0]
    assert (summary["restarts"], summary["samples"]) == (1, 600 * 1001)
    assert len((run.folder / "history.jsonl").read_text().splitlines()) == 600


@pytest.mark.slow
@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_process_and_a_run_that_resumes(start, command, undisturbed, parameters, number, status):
    run = start()
    run.until(lambda: run.read("status").get("step", 0) > 0)
    processes = run.children(recursive=True)
    os.killpg(run.pid, number)  # as a terminal does
    summary = run.finish(status)
    assert_gone(processes)
    if number != signal.SIGKILL:
        assert summary["state"] == "stopped" and any(run.folder.glob(f"checkpoints/*-{summary['steps']}/manifest.json"))
    command(run.folder, "resume", run.folder).finish()
    assert parameters(run.folder).tobytes() == undisturbed[0]


@pytest.mark.slow
def test_a_hung_worker_is_ended_and_replaced(start, undisturbed, parameters):
    run = start()
    run.until_training()
    victim = psutil.Process(run.workers()[1]["pid"])
    victim.suspend()
    run.until(lambda: victim.pid not in [worker["pid"] for worker in run.workers()])
    assert_gone([victim])
    assert run.finish()["restarts"] == 1 and "did not answer" in run.log.read_text()
    assert parameters(run.folder).tobytes() == undisturbed[0]


@pytest.mark.slow
def test_a_dedicated_server_dies_in_async_mode(start, undisturbed):
    run = start("cluster.servers=1", "training.mode=async")
    run.until(lambda: run.read("status").get("step", 0) > 0)
    os.kill(next(x["pid"] for x in run.workers() if x["role"] == "server"), signal.SIGKILL)
    summary = run.finish()
    assert (summary["restarts"], summary["samples"]) == (1, 600 * 1001)
    assert summary["metrics"]["train"]["loss"] == pytest.approx(undisturbed[1]["metrics"]["train"]["loss"], rel=0.02)


@pytest.mark.slow
def test_after_max_restarts_it_fails_and_can_be_resumed(start, command, undisturbed, parameters):
    run = start("cluster.max_restarts=0")
    run.until(lambda: any(run.folder.glob("checkpoints/*/manifest.json")))
    os.kill(run.workers()[1]["pid"], signal.SIGKILL)
    assert run.finish(1)["state"] == "failed" and "cluster.max_restarts" in run.log.read_text()
    command(run.folder, "resume", run.folder).finish()
    assert parameters(run.folder).tobytes() == undisturbed[0]


@pytest.mark.slow
def test_a_soak_of_100_faults(start, undisturbed, parameters):
    rng, left = random.Random(0), 100
    while left:
        run = start("cluster.max_restarts=100", name=f"run-{left}")
        left -= harass(run, rng, min(left, 20), hangs=0.05)
        assert parameters(run.folder).tobytes() == undisturbed[0]
