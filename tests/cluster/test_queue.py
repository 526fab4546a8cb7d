import threading
import time

from trainer.cluster.jobs import queue


def test_jobs_go_in_order_as_far_as_they_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "POLL_SECONDS", 0.005)
    (tmp_path / "0-1.ticket").write_text('{"CPU": 2}')  # nobody holds it: its driver was killed
    running, waiting, ends = set(), set(), {name: threading.Event() for name in "abcd"}

    def job(name, cpus):
        with queue.turn(tmp_path, {"CPU": cpus}, lambda: {"CPU": 2}, lambda ahead: waiting.add(name)):
            running.add(name)
            ends[name].wait()
            running.remove(name)

    def settles(condition):
        deadline = time.monotonic() + 20
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.005)
        return condition()

    for name, cpus in {"a": 1, "b": 2, "c": 1, "d": 1}.items():
        threading.Thread(target=job, args=(name, cpus), daemon=True).start()
        assert settles(lambda name=name: name in running | waiting)
    assert running == {"a"}  # c would fit, but would starve b
    ends["a"].set()
    assert settles(lambda: running == {"b"})
    ends["b"].set()
    assert settles(lambda: running == {"c", "d"})
    ends["c"].set(), ends["d"].set()
    assert settles(lambda: not list(tmp_path.iterdir()))
