"""Evaluation by a worker. Where other hosts hold some of the parameters, it pulls those that its rows need."""

import math
import mmap

import numpy as np

from autodiff.nn import Bag
from trainer.data.rows import Rows
from trainer.evaluation import Scorer, Tally
from trainer.job import PARAMETERS
from trainer.links.peers import SPARE_BYTES, Peers
from trainer.models import Sample
from trainer.server.memory import Memory
from trainer.worker import parts
from trainer.worker.lookups import Lookups
from trainer.worker.programs import row_ids

ROWS_AT_ONCE = 4096


def tally(scorer: Scorer, memory: Memory, peers: Peers | None, rows: Rows, part: range) -> Tally:
    sharding, dense = memory.job.sharding, memory.dense[PARAMETERS]
    if peers is None:
        tables = {table: memory.tables[PARAMETERS, table].reshape(sharding.shapes[table]) for table in sharding.tables}
        return scorer.tally(_in_order(memory.shaped(dense) | tables), rows, part)
    dense = dense.copy()
    peers.read_dense(dense, np.empty(sharding.shards, np.int64))
    lookups, total = Lookups(scorer.model, scorer.model.score), Tally()
    for start in range(0, len(part), ROWS_AT_ONCE):
        piece = parts.take(rows, np.array(part[start : start + ROWS_AT_ONCE]))
        wanted = _ids_by_table(scorer, lookups, piece)
        tables = {table: _filled_in(memory, peers, table, wanted.get(table)) for table in sharding.tables}
        scorer.tally(_in_order(memory.shaped(dense) | tables), piece, range(len(piece)), into=total)
    return total


def _in_order(parameters: dict[int, np.ndarray]) -> list[np.ndarray]:
    return [parameters[i] for i in sorted(parameters)]


def _ids_by_table(scorer: Scorer, lookups: Lookups, rows: Rows) -> dict[int, np.ndarray]:
    bags = tuple(Bag(indices, values, offsets[:-1], offsets[1:]) for offsets, indices, values in rows.bags.values())
    found = row_ids(scorer.model, lookups, Sample(rows.numbers, rows.categories, bags, rows.target))
    pairs = list(zip(map(lookups.table, lookups.nodes), found, strict=True))
    return {i: np.unique(np.concatenate([ids for table, ids in pairs if table == i])) for i in lookups.tables.values()}


def _filled_in(memory: Memory, peers: Peers, table: int, ids: np.ndarray | None) -> np.ndarray:
    """An array of the table's shape that takes memory only for the pages of `ids`; all rows if they are not known."""
    sharding, dtype = memory.job.sharding, memory.job.model.dtype
    shape, width, held = sharding.shapes[table], sharding.width(table), sharding.rows(table, memory.host)
    rows = np.frombuffer(mmap.mmap(-1, math.prod(shape) * dtype.itemsize), dtype).reshape(-1, width)
    ids = np.arange(len(rows)) if ids is None else ids
    own = ids[(ids >= held.start) & (ids < held.stop)]
    rows[own] = memory.held_rows(table, own)
    for piece in np.array_split(ids, 1 + len(ids) * width * 8 // (SPARE_BYTES // 2)):
        for _, places, found in peers.rows([(table, piece)]):
            rows[piece[places]] = found
    return rows.reshape(shape)
