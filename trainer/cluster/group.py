"""Places a run's members on Ray, watches over them, and replaces those that die or hang."""

import contextlib
import importlib.metadata
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from trainer.cluster.actor import actor_class
from trainer.config import ClusterConfig
from trainer.errors import Aborted, InputError, Lost, RunError
from trainer.events import Observer, Preparing
from trainer.group import Call, Place

POLL_SECONDS = 0.5
HUNG_SECONDS = 10  # without an answer to a ping. Steps run outside the GIL, so a slow one still answers
REPLACEMENT_SECONDS = 15  # before a run goes on without a member that finds no node
RESOURCE_SECONDS = 60  # for an autoscaler to add what the cluster lacks


@dataclass
class Slot:
    """One bundle of the placement group. When its node is lost, Ray moves it to the next that has room."""

    works: bool
    serves: bool
    resources: dict[str, float]
    actor: Any = None
    hello: Any = None
    place: Place | None = None  # once it has answered
    ping: Any = None
    silent: float = 0.0
    busy: Any = None  # its last call


def cluster_cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 1))


class RayGroup:
    def __init__(self, config: ClusterConfig, observe: Observer):
        dedicated = 0 if config.servers == "colocated" else config.servers
        worker = {"CPU": config.cpus_per_worker} | config.resources
        self.slots = [Slot(True, not dedicated, worker) for _ in range(int(config.workers))]
        self.slots += [Slot(False, True, {"CPU": 1}) for _ in range(dedicated)]
        self.active: list[Slot] = []
        self.observe, self.actors = observe, actor_class()
        self.may_shrink = False  # only on a cluster, and only once it has been whole
        self.is_private = not config.address
        self.bundles = ray.util.placement_group([slot.resources for slot in self.slots], "SPREAD")

    def close(self) -> None:
        with contextlib.suppress(RayError, ConnectionError):  # the cluster itself may be what failed
            for slot in self.slots:
                self._discard(slot)
            ray.util.remove_placement_group(self.bundles)

    def gather(self) -> list[Place]:
        if not self.may_shrink:
            self._wait_for_room()
        self._start_missing()
        self._release()
        start = time.monotonic()
        while not all(map(self._greeted, self.slots)):
            ready, waited = [slot for slot in self.slots if slot.place], time.monotonic() - start
            viable = any(slot.works for slot in ready) and any(slot.serves for slot in ready)
            if self.may_shrink and viable and waited > REPLACEMENT_SECONDS:
                break
            if waited > RESOURCE_SECONDS:
                for slot in self.slots:
                    if not slot.place:
                        self._discard(slot)
                raise Lost(f"no process could be started within {RESOURCE_SECONDS} s")
            self._start_missing()
            ray.wait([slot.hello for slot in self.slots if not slot.place], timeout=POLL_SECONDS)
        self.may_shrink = not self.is_private
        placed = [(slot, slot.place) for slot in self.slots if slot.place]
        nodes = list(dict.fromkeys(place.node for _, place in placed))
        placed.sort(key=lambda pair: nodes.index(pair[1].node))
        self.active = [slot for slot, _ in placed]
        return [place for _, place in placed]

    def can_grow(self) -> bool:
        self._start_missing()
        return len(self.active) < len(self.slots) and sum(map(self._greeted, self.slots)) > len(self.active)

    def call(self, calls: Mapping[int, Call]) -> dict[int, Any]:
        pending = {}
        for i, call in calls.items():
            self.active[i].busy = self.active[i].actor.call.remote(*call)
            pending[self.active[i].busy] = i
        results, aborted = {}, None
        while pending:
            done = ray.wait(list(pending), timeout=POLL_SECONDS)[0]
            if not done:
                self._check_pulses(self.active)
            for answer in done:
                i = pending.pop(answer)
                try:
                    results[i] = self._result(self.active[i], answer)
                except Aborted as error:  # another member has the cause
                    aborted = error
        if aborted:
            raise Lost("a process gave up its steps")
        return results

    def _result(self, slot: Slot, answer: Any) -> Any:
        try:
            return ray.get(answer, timeout=HUNG_SECONDS)
        except RayTaskError as error:
            raise error.cause from None
        except RayError as error:
            name = self._name(slot)
            self._discard(slot)
            raise Lost(f"{name} {'ran out of memory' if 'OutOfMemory' in repr(error) else 'died'}") from None

    def _check_pulses(self, slots: list[Slot]) -> None:
        """Silence is counted in polls, so that a controller which was itself suspended blames nobody."""
        for slot in slots:
            if slot.ping is not None and ray.wait([slot.ping], timeout=0)[0]:
                self._result(slot, slot.ping)
                slot.ping = None
            if slot.ping is None:
                slot.ping, slot.silent = slot.actor.ping.remote(), 0.0
            slot.silent += POLL_SECONDS
        hung = [slot for slot in slots if slot.silent > HUNG_SECONDS]
        names = ", ".join(map(self._name, hung))
        for slot in hung:
            self._discard(slot)
        if hung:
            raise Lost(f"{names} did not answer for {HUNG_SECONDS} s")

    def _release(self) -> None:
        """Has each survivor end its call and leave its seat. One that fails to is replaced too."""
        for step in ("abort", "leave"):
            waiting = [slot for slot in self.active if slot.place]
            for slot in waiting:
                if step == "leave" or slot.busy is None or ray.wait([slot.busy], timeout=0)[0]:
                    slot.busy = slot.actor.call.remote(step)
            while waiting := [x for x in waiting if x.place and not ray.wait([x.busy], timeout=0)[0]]:
                if step == "abort":  # again and again: Ray may start the call after the first of these
                    for slot in waiting:
                        slot.actor.call.remote(step)
                if not ray.wait([slot.busy for slot in waiting], timeout=POLL_SECONDS)[0]:
                    with contextlib.suppress(Lost):
                        self._check_pulses(waiting)
        for slot in self.active:
            if slot.place:
                with contextlib.suppress(Lost):
                    self._result(slot, slot.busy)
        self.active = []

    def _start_missing(self) -> None:
        for i, slot in enumerate(self.slots):
            if slot.actor is None:
                others = {name: amount for name, amount in slot.resources.items() if name not in ("CPU", "GPU")}
                where = PlacementGroupSchedulingStrategy(self.bundles, i)
                cpus = slot.resources["CPU"]
                slot.actor = self.actors.options(num_cpus=cpus, resources=others, scheduling_strategy=where).remote()
                slot.hello = slot.actor.hello.remote(int(cpus))

    def _greeted(self, slot: Slot) -> bool:
        if slot.place is None and slot.hello is not None and ray.wait([slot.hello], timeout=0)[0]:
            try:
                node, ip, pid, version = self._result(slot, slot.hello)
            except Lost:
                self._start_missing()
                return False
            if version != (ours := importlib.metadata.version("shardgrad")):
                raise InputError(f"On the node {ip}, shardgrad is {version}, and here {ours}. Install {ours} there.")
            is_here = node == ray.get_runtime_context().get_node_id()
            slot.place = Place(node, ip, pid, slot.works, slot.serves, is_here)
        return slot.place is not None

    def _discard(self, slot: Slot) -> None:
        if slot.actor is not None:
            ray.kill(slot.actor)
        slot.actor = slot.hello = slot.place = slot.ping = slot.busy = None
        slot.silent = 0.0

    def _name(self, slot: Slot) -> str:
        role = "worker" if slot.works else "server"
        return f"the {role} with pid {slot.place.pid} on {slot.place.ip}" if slot.place else f"a new {role}"

    def _wait_for_room(self) -> None:
        """All or nothing, so that runs cannot deadlock. A cluster that is only busy is waited for without end."""
        lacking_since = time.monotonic()
        while not self.bundles.wait(2 * POLL_SECONDS):
            if (lack := self._lack()) is None:
                lacking_since = time.monotonic()
                self.observe(Preparing("Waiting for other jobs to free the cluster"))
            elif time.monotonic() - lacking_since < RESOURCE_SECONDS:
                self.observe(Preparing(f"{lack} Waiting {RESOURCE_SECONDS} s for more nodes"))
            else:
                raise RunError(f"{lack} No node came in {RESOURCE_SECONDS} s. Lower cluster.workers, or add nodes.")

    def _lack(self) -> str | None:
        """What would be missing even if the cluster were idle."""
        nodes = [dict(node["Resources"]) for node in ray.nodes() if node["Alive"]]
        for placed, slot in enumerate(self.slots):
            node = next((x for x in nodes if all(x.get(name, 0) >= n for name, n in slot.resources.items())), None)
            if node is None:
                each = " and ".join(f"{amount:g} {name}" for name, amount in slot.resources.items())
                return f"The run needs {len(self.slots)} processes with {each}; the cluster has room for {placed}."
            node.update({name: node.get(name, 0) - amount for name, amount in slot.resources.items()})
        return None
