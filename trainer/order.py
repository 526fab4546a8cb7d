"""Which rows make up each step. That depends on the seed and the step, never on the number of workers.

Each round of consecutive rows is dealt out to a fixed number of lanes. An epoch takes a row from each lane in turn,
and each lane goes through its own rows in a new order every epoch. A worker has every n-th lane, so it needs only
those rows, and its share of any batch is even. Nothing is stored: the position in the data is the step.
"""

import functools
from dataclasses import dataclass

import numpy as np

from autodiff.random import fold_in
from autodiff.tensor import Array

LANES = (720, 60, 12, 2, 1)  # each divides well among workers
MIN_LANE = 16  # rows. Shorter lanes would give a small file much the same batches every epoch
SWAPS = 6


def _below(key: Array, bound: Array) -> Array:
    """A random int32 in range(bound)."""
    fraction = (key >> 8).astype(np.int32).astype(np.float32) * np.float32(2.0**-24)
    return np.minimum((fraction * bound.astype(np.float32)).astype(np.int32), bound - 1)


def _wrap(x: Array, bound: Array) -> Array:
    return np.where(x < 0, x + bound, x)


@dataclass(frozen=True)
class Order:
    """Its functions are plain NumPy: the controller calls them on arrays, and workers compile them."""

    rows: int
    batch_size: int
    seed: int

    @functools.cached_property
    def lanes(self) -> int:
        return next(count for count in LANES if self.rows >= count * MIN_LANE or count == 1)

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.rows // self.batch_size)

    @functools.cached_property
    def _key(self) -> Array:
        return fold_in(self.seed & 0xFFFFFFFF, self.seed >> 32)

    def samples(self, steps: int) -> int:
        """How many rows the first `steps` steps take."""
        epochs, rest = divmod(steps, self.steps_per_epoch)
        return epochs * self.rows + rest * self.batch_size

    def round_at(self, epoch: Array, lane: Array, turn: Array) -> Array:
        """The round whose row a lane gives at its `turn`: the swap-or-not shuffle of Hoang, Morris and Rogaway."""
        length = self.rows // self.lanes + (lane < self.rows % self.lanes).astype(np.int32)
        key = fold_in(self._key, epoch, lane)
        found = _wrap(turn - _below(key, length), length)
        for swap in range(SWAPS):
            secret = fold_in(key, swap)
            partner = _wrap(_below(secret, length) - found, length)
            found = np.where(fold_in(secret, np.maximum(found, partner)) & 1, partner, found)
        return found

    def row(self, lane: Array, round_: Array) -> Array:
        """Each whole round starts at a random lane, so that no period in the file lines up with the lanes."""
        start = np.where(round_ < self.rows // self.lanes, _below(fold_in(~self._key, round_), np.int32(self.lanes)), 0)
        return round_.astype(np.int64) * self.lanes + _wrap(lane - start, self.lanes)

    def dropout_key(self, epoch: Array, lane: Array, round_: Array) -> Array:
        return fold_in(self._key, epoch, round_, lane)

    def lane_count(self, worker: Array, workers: int) -> Array:
        return (self.lanes + (workers - 1) - worker) // workers

    def before(self, position: Array, worker: Array, workers: int) -> Array:
        """How many of an epoch's first `position` rows are in a worker's lanes."""
        own = self.lane_count(worker, workers)
        return position // self.lanes * own + (position % self.lanes + (workers - 1 - worker)) // workers

    def largest_share(self, workers: int) -> int:
        """The most rows that one of so many workers has in a step."""
        starts = np.arange(min(self.steps_per_epoch, self.lanes)) * self.batch_size  # after these, it repeats
        stops = np.minimum(starts + self.batch_size, self.rows)
        shares = (self.before(stops, w, workers) - self.before(starts, w, workers) for w in range(workers))
        return int(max(share.max() for share in shares))

    def lanes_of(self, ranks: range, workers: int) -> np.ndarray:
        lanes = np.arange(self.lanes, dtype=np.int32)
        return lanes[np.isin(lanes % workers, ranks)]

    def part(self, ranks: range, workers: int) -> np.ndarray:
        """The rows that some workers need, in the order of `row_in_part`."""
        rounds = np.arange(-(-self.rows // self.lanes), dtype=np.int32)
        rows = self.row(self.lanes_of(ranks, workers), rounds[:, None]).ravel()
        return rows[rows < self.rows]

    def row_in_part(self, lane: Array, round_: Array, ranks: range, workers: int) -> Array:
        place = lane // workers * len(ranks) + lane % workers - ranks.start
        return round_.astype(np.int64) * len(self.lanes_of(ranks, workers)) + place
