"""What the processes of one host share: its shards' state, a place for each gradient, and counters to meet at."""

import numpy as np

from autodiff.tensor import Shape
from trainer.job import PARAMETERS, Job
from trainer.links.segment import Segment, use_huge_pages
from trainer.server.signals import counter_count

SPACING = 32  # elements between things that different processes write, to keep them in different cache lines
LOSS, WEIGHT = 0, 1  # in `totals`
POOL, DRIFT = "pool", "drift"  # async: the gradients since the last update, and how far the next is expected to go
INDEX = np.dtype(np.int64)


def _spec(job: Job, host: int) -> dict[tuple[str, object], tuple[Shape, np.dtype]]:
    sharding, lookups, dtype = job.sharding, job.programs.lookups, job.model.dtype
    senders = sharding.senders(host)
    workers, shards = len(sharding.workers_on(host)), len(sharding.shards_on(host))
    sources = workers + (min(len(senders), 1) if job.is_async else len(senders))
    crowd = max([1, *(len(sharding.workers_on(other)) for other in senders)])  # whose rows come in one frame
    spec: dict[tuple[str, object], tuple[Shape, np.dtype]] = {}
    for kind in [*job.kinds, *[POOL, DRIFT] * job.is_async]:
        spec["dense", kind] = (sharding.dense_size,), dtype
    spec["counters", None] = (counter_count(sharding), SPACING), INDEX
    spec["cores", None] = (len(sharding.seats),), np.dtype(np.int32)
    spec["norms", None] = (sharding.shards, SPACING), np.dtype(np.float64)
    spec["pooled", None] = (sharding.shards, SPACING), dtype
    spec["totals", None] = (sources, SPACING), dtype
    spec["counts", None] = (sources, len(lookups) + SPACING), INDEX
    spec["gradients", None] = (sources, sharding.dense_size + 5 * SPACING), dtype
    for kind in job.kinds:
        for table in sharding.tables:
            spec["tables", (kind, table)] = (len(sharding.rows(table, host)), sharding.width(table)), dtype
    for i, lookup in enumerate(lookups):
        spec["ids", i] = (sources, crowd * lookup.capacity), INDEX
        spec["updates", i] = (sources, crowd * lookup.capacity, sharding.width(lookup.table)), dtype
    for table in sharding.tables:
        entries = sum(lookup.capacity for lookup in lookups if lookup.table == table)
        most, places = min(entries * sharding.workers, sharding.shapes[table][0]), shards + workers * job.is_async
        most += -most % SPACING
        spec["sums", (table, "hashed")] = (places, 1 << (2 * most).bit_length()), np.dtype(np.int32)
        spec["sums", (table, "homes")] = (places, most), np.dtype(np.int32)
        spec["sums", (table, "ids")] = (places, most), INDEX
        spec["sums", (table, "rows")] = (places, most, sharding.width(table)), dtype
        spec["sums", (table, "count")] = (places, SPACING), INDEX
    return spec


def allocate(job: Job, host: int) -> Segment:
    return Segment(list(_spec(job, host).values()))


class Memory:
    """A source is where one gradient is put: each of the host's workers has one, then the other hosts."""

    def __init__(self, job: Job, host: int, segment: Segment):
        self.job, self.host = job, host
        arrays = dict(zip(_spec(job, host), segment.open(), strict=True))

        def group(name: str) -> dict:
            return {key: array for (family, key), array in arrays.items() if family == name}

        self.dense, self.tables = group("dense"), group("tables")  # by kind; by kind and table
        self.counters, self.cores, self.norms = (arrays[name, None] for name in ("counters", "cores", "norms"))
        self.totals, self.gradients = arrays["totals", None], arrays["gradients", None]  # by source, as are the rest
        self.pooled = arrays["pooled", None]  # async: the weight and the count of the rows in each shard's pool
        self.sums = group("sums")  # of each table's repeated rows, for each shard and in async mode each worker
        self.counts = arrays["counts", None]  # of each lookup's ids
        self.ids, self.updates = list(group("ids").values()), list(group("updates").values())  # by lookup first

    def initialise(self) -> None:
        for kind in self.job.kinds:
            for array in self.state(kind):
                array[...] = self.job.optimizer.slots.get(kind, 0)
        self.gradients[...] = 0

    def speed_up(self) -> None:
        for array in (*self.dense.values(), self.gradients, *self.tables.values()):
            use_huge_pages(array)

    def state(self, kind: str) -> list[np.ndarray]:
        return [self.dense[kind], *(self.tables[kind, table] for table in self.job.sharding.tables)]

    def elements(self, kind: str, parameter: int, span: range) -> np.ndarray:
        """Some of a flattened parameter, or of its state."""
        sharding = self.job.sharding
        if parameter in sharding.tables:
            flat, origin = self.tables[kind, parameter].ravel(), -sharding.elements(parameter, self.host).start
        else:
            flat, origin = self.dense[kind], sharding.dense[parameter].start
        return flat[origin + span.start : origin + span.stop]

    def shaped(self, flat: np.ndarray) -> dict[int, np.ndarray]:
        """The dense parameters, or their gradients, as views of an array that holds them end to end."""
        sharding = self.job.sharding
        return {i: flat[place.start : place.stop].reshape(sharding.shapes[i]) for i, place in sharding.dense.items()}

    def held_rows(self, table: int, ids: np.ndarray) -> np.ndarray:
        return self.tables[PARAMETERS, table].take(ids - self.job.sharding.rows(table, self.host).start, axis=0)
