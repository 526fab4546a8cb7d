"""Steps that are shared among threads give what one thread gives."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autodiff as ad
from autodiff.native import Program, split

FUNCTIONS = {
    "elementwise": lambda x: np.tanh(x[::-1]) * x[0],
    "reductions": lambda x: x.sum() + x.max(0) * np.exp(x).sum((0, 2), keepdims=True) + x.min(-1, keepdims=True),
    "products": lambda x: (x @ x.mT).sum(-1, keepdims=True) * (x @ x[0].T @ x[1]),
    "windows": lambda x: ad.nn.max_pool(ad.nn.avg_pool(x, 3, 1, "same")),
    "joins": lambda x: np.concatenate([x[:, 1:], np.pad(x[:, :, 2:], ((0, 0), (0, 0), (1, 1)))], 1),
    "loop": lambda x: ad.scan(lambda c, row: (np.tanh(c @ row.T @ row / 9), c), x[0], x)[1],
}


@pytest.mark.parametrize(("shape", "threads"), [((12, 8, 6), 2), ((37, 19, 5), 3)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_parts_add_up_to_the_whole(monkeypatch, name, shape, threads):
    monkeypatch.setattr(split, "MIN_WORK", 8)
    x = np.random.default_rng(0).normal(size=shape) / 3
    graph = ad.trace(ad.value_and_grad(lambda x: np.sum(FUNCTIONS[name](x) ** 2)), x)
    program = pickle.loads(pickle.dumps(Program(graph, threads=threads)))
    assert program.helpers == threads - 1
    first = program(x)
    for found, expected in zip(first, graph(x), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    with ThreadPoolExecutor(3) as callers:
        assert all(np.array_equal(again[1], first[1]) for again in callers.map(program, [x] * 30))


def test_a_bad_index_in_any_part_is_raised():
    index = np.zeros(10**6, np.int64)
    program = Program(ad.trace(lambda x, i: x[i + 1], np.ones(3), index), threads=2)
    index[7] = 5
    with pytest.raises(IndexError, match="index 6"):
        program(np.ones(3), index)
