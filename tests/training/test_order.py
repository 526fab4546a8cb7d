import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainer.order import Order


def epoch_rows(order, epoch):
    turn, lane = np.divmod(np.arange(order.rows, dtype=np.int32), np.int32(order.lanes))
    return order.row(lane, order.round_at(np.int32(epoch), lane, turn))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 30_000), st.integers(1, 900), st.integers(0, 2**63 - 1), st.integers(1, 9))
def test_an_epoch_has_each_row_once_and_workers_hold_theirs(rows, batch, seed, workers):
    order = Order(rows, min(batch, rows), seed)
    found = epoch_rows(order, 3)
    assert sorted(found) == list(range(rows))

    turn, lane = np.divmod(np.arange(rows, dtype=np.int32), np.int32(order.lanes))
    ranks = range(workers // 3, workers)
    own = np.isin(lane % workers, ranks)
    places = order.row_in_part(lane[own], order.round_at(np.int32(3), lane[own], turn[own]), ranks, workers)
    np.testing.assert_array_equal(order.part(ranks, workers)[places], found[own])

    shares = np.bincount(np.arange(rows) // order.batch_size * workers + lane % workers)
    assert order.largest_share(workers) == shares.max()


@pytest.mark.parametrize("rows", [40, 300, 20_000])
def test_batches_of_a_sorted_file_are_as_mixed_as_random_ones_and_new_each_epoch(rows):
    order, size = Order(rows, 10, 0), 10
    epochs = np.array([epoch_rows(order, epoch).reshape(-1, size) for epoch in range(20)])
    variance = (epochs < rows / 2).mean(-1).var()
    assert variance == pytest.approx(0.25 / size * (rows - size) / (rows - 1), rel=0.3)
    assert len({frozenset(batch) for batch in epochs.reshape(-1, size)}) == epochs.size // size


def test_the_order_is_pinned_because_checkpoints_rely_on_it():
    assert epoch_rows(Order(20_000, 10, 7), 2)[:5].tolist() == [7591, 9155, 21, 14471, 16004]
