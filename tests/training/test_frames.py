import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from trainer.links.frames import Connection


@pytest.fixture
def ends():
    with socket.create_server(("127.0.0.1", 0)) as server:
        pair = Connection(socket.create_connection(server.getsockname()), 1000), Connection(server.accept()[0], 1000)
    yield pair
    for end in pair:
        end.close()


def test_arrays_arrive_as_sent_and_too_many_bytes_are_refused(ends):
    arrays = [np.arange(6, dtype=np.float32)[::2], np.empty(0, np.int32), np.arange(4)]
    ends[0].send(3, arrays)
    operation, received = ends[1].receive()
    assert operation == 3
    for got, sent in zip(received, arrays, strict=True):
        np.testing.assert_array_equal(got, sent, strict=True)
    ends[0].send(3, [np.zeros(126)])
    with pytest.raises(ConnectionError, match="larger"):
        ends[1].receive()


def test_both_sides_refuse_another_secret(ends):
    with ThreadPoolExecutor() as pool:
        attempts = [pool.submit(ends[0].authenticate, b"one", False), pool.submit(ends[1].authenticate, b"two", True)]
    assert all(isinstance(attempt.exception(), ConnectionRefusedError) for attempt in attempts)
