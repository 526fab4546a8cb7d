"""Which process sits where, and which parameters each shard holds."""

import functools
import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autodiff.tensor import Shape

BLOCK = 16  # elements. Parameters and shards start on one, so that no vector or cache line is in two of them


class Seat(NamedTuple):
    """One process. It is a worker, a server shard, or both."""

    host: int
    worker: int | None
    shard: int | None


def seat(places: Sequence[tuple[Hashable, bool, bool]]) -> tuple[Seat, ...]:
    """Numbers processes, each given as its node and whether it works and serves. Those of a node must be adjacent."""
    hosts = list(dict.fromkeys(node for node, _, _ in places))
    workers, shards = itertools.count(), itertools.count()
    return tuple(
        Seat(hosts.index(node), next(workers) if works else None, next(shards) if serves else None)
        for node, works, serves in places
    )


def _span(numbers: list[int]) -> range:
    return range(numbers[0], numbers[-1] + 1) if numbers else range(0)


@dataclass(frozen=True)
class Sharding:
    """Dense parameters lie end to end, and each shard has a stretch of them. Each host has a range of every table's
    rows, which its shards take turns at."""

    seats: tuple[Seat, ...]
    shapes: tuple[Shape, ...]
    tables: tuple[int, ...]  # positions among the parameters

    @property
    def hosts(self) -> range:
        return range(self.seats[-1].host + 1)

    @functools.cached_property
    def workers(self) -> int:
        return sum(seat.worker is not None for seat in self.seats)

    @functools.cached_property
    def shards(self) -> int:
        return sum(seat.shard is not None for seat in self.seats)

    @functools.cached_property
    def _ranks(self) -> list[tuple[range, range]]:
        hosts = [list(seats) for _, seats in itertools.groupby(self.seats, lambda seat: seat.host)]
        return [
            (_span([s.worker for s in on if s.worker is not None]), _span([s.shard for s in on if s.shard is not None]))
            for on in hosts
        ]

    def workers_on(self, host: int) -> range:
        return self._ranks[host][0]

    def shards_on(self, host: int) -> range:
        return self._ranks[host][1]

    def senders(self, host: int) -> list[int]:
        """The other hosts that have workers."""
        return [other for other in self.hosts if other != host and self.workers_on(other)]

    def owners(self, host: int) -> list[int]:
        """The other hosts that have shards."""
        return [other for other in self.hosts if other != host and self.shards_on(other)]

    def leader(self, host: int) -> int:
        """The position of the seat that makes the host's memory and speaks for it."""
        return next(i for i, seat in enumerate(self.seats) if seat.host == host)

    @functools.cached_property
    def dense(self) -> dict[int, range]:
        """Where each dense parameter lies."""
        places, start = {}, 0
        for parameter, shape in enumerate(self.shapes):
            if parameter not in self.tables:
                places[parameter] = range(start, start + math.prod(shape))
                start += -(-math.prod(shape) // BLOCK) * BLOCK
        return places

    @functools.cached_property
    def dense_size(self) -> int:
        return -(-max((place.stop for place in self.dense.values()), default=0) // BLOCK) * BLOCK

    def width(self, table: int) -> int:
        return math.prod(self.shapes[table][1:])

    def stretch(self, shards: range) -> slice:
        """Of the dense parameters."""
        return slice(*(self.dense_size // BLOCK * end // self.shards * BLOCK for end in (shards.start, shards.stop)))

    def rows(self, table: int, host: int) -> range:
        shards = self.shards_on(host)
        return range(*(self.shapes[table][0] * end // self.shards for end in (shards.start, shards.stop)))

    def elements(self, parameter: int, host: int) -> range:
        """Those of a flattened parameter that the host's shards hold."""
        if parameter in self.tables:
            rows, width = self.rows(parameter, host), self.width(parameter)
            return range(rows.start * width, rows.stop * width)
        place, held = self.dense[parameter], self.stretch(self.shards_on(host))
        return range(len(place))[max(held.start - place.start, 0) : max(held.stop - place.start, 0)]
