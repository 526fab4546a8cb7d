"""The private Ray, each test in a program of its own."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from trainer.cluster.session import connect
from trainer.errors import InputError

PRELUDE = """
import json, os, signal, sys, threading, time
from trainer.cluster.session import connect

def actors(count):
    import ray

    @ray.remote(num_cpus=1)
    class Actor:
        def about(self):
            import trainer
            print("noise from a worker")
            return {"home": os.environ["HOME"], "nice": os.nice(0), "trainer": trainer.__file__}

    return [Actor.remote() for _ in range(count)]

def ask(actors):
    import ray
    return ray.get([actor.about.remote() for actor in actors], timeout=60)
"""


@pytest.fixture
def start(tmp_path):
    """Starts a program with an empty home and temp folder, and checks afterwards that both are empty again."""
    home, temp = tmp_path / "home", Path(tempfile.mkdtemp())
    home.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment |= {"HOME": str(home), "TMPDIR": str(temp), "PYTHONPATH": str(Path(__file__).parents[2])}

    def start(program, wrapper=()):
        return subprocess.Popen(
            [*wrapper, sys.executable, "-P", "-c", PRELUDE + program],
            env=environment,
            cwd=tmp_path,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    yield start
    assert not list(home.iterdir())
    temp.rmdir()


def alive(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_alive(process)]


def test_runs_twice_and_in_a_thread_and_leaves_the_program_as_it_was(start, tmp_path):
    (tmp_path / "trainer.py").write_text("raise SystemExit('the user has a file of this name')")
    program = start("""
import psutil
def state():
    return dict(os.environ), [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

def use(count):
    with connect(None, count, {"licence": 1}) as session:
        session.wait()
        import ray
        assert ray.cluster_resources()["licence"] == 1
        print(json.dumps(ask(actors(count))))
        seen.extend(psutil.Process().children(recursive=True))

before, seen = state(), []
use(3)
thread = threading.Thread(target=use, args=[1])
thread.start(), thread.join()
assert state() == before, set(state()[0].items()) ^ set(before[0].items())
assert seen and not [each for each in seen if each.is_running() and each.status() != "zombie"]
""")
    out, errors = program.communicate(timeout=120)
    assert (program.returncode, errors) == (0, "")
    package = str(Path(__file__).parents[2] / "trainer" / "__init__.py")
    about = {"home": str(tmp_path / "home"), "nice": os.nice(0), "trainer": package}
    assert [json.loads(line) for line in out.splitlines()] == [[about] * 3, [about]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_actors_outlive_ctrl_c_and_nothing_outlives_the_program(start, number):
    program = start("""
with connect(None, 1, {}) as session:
    session.wait()
    group = actors(1)
    try:
        ask(group)
        print("ready", flush=True)
        time.sleep(60)
    finally:
        print(len(ask(group)))
""")
    assert program.stdout.readline() == "ready\n"
    family = psutil.Process(program.pid).children(recursive=True)
    bound = {each.laddr.ip for process in family for each in process.net_connections()}
    os.killpg(program.pid, number)
    assert program.communicate(timeout=60)[0] == ("1\n" if number == signal.SIGINT else "")
    deadline = time.monotonic() + 20
    while alive(family) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not alive(family)
    assert bound and bound <= {"127.0.0.1", "::ffff:127.0.0.1"}


@pytest.mark.slow
def test_an_error_before_ray_is_up_leaves_nothing(start):
    program = start("""
import psutil
try:
    with connect(None, 2, {}):
        raise KeyError
except KeyError:
    print(psutil.Process().children())
""")
    assert program.communicate(timeout=60) == ("[]\n", "")


@pytest.mark.slow
def test_a_ray_that_the_program_has_is_used_and_kept(start):
    program = start("""
from trainer.cluster import session
with connect(None, 1, {}) as owner:
    owner.wait()
    import ray
    group = actors(1)
    session._session = session.Session()  # as if the program had called ray.init itself
    with connect(None, 5, {}) as guest:
        guest.wait()
        print(ray.cluster_resources()["CPU"])
    print(len(ask(group)))
    session._session = owner
""")
    assert program.communicate(timeout=60) == ("1.0\n1\n", "")


@pytest.mark.slow
def test_nothing_but_loopback_is_bound_or_contacted(start, tmp_path):
    # In a namespace with no way out, so that a failure of this test sends nothing either.
    enclosed = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not (shutil.which("strace") and shutil.which("unshare")) or subprocess.run([*enclosed, "true"]).returncode:
        pytest.skip("needs strace and the right to make a network namespace")
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto", "-o", tmp_path / "trace"]
    program = start("with connect(None, 2, {}) as s:\n s.wait(), ask(actors(2)), time.sleep(2)", [*enclosed, *trace])
    assert program.communicate(timeout=120) == ("", "")
    addresses = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text())
    assert addresses and set(addresses) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_a_wrong_address_is_one_line():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        for address, message in [
            (f"127.0.0.1:{port}", "No Ray cluster answers"),
            (f"http://127.0.0.1:{port}", "shardgrad submit"),
            ("127.0.0.1", "host:port"),
            ("127.0.0.1:x", "host:port"),
        ]:
            with pytest.raises(InputError, match=message), connect(address, 1, {}):
                pass
