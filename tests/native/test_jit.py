"""A compiled function notices each way in which a call differs from the one before."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import autodiff as ad

X = np.arange(9.0).reshape(3, 3)


def function(x, scale=2, mode="plain", *, shift=0.5):
    x = x["x"] if isinstance(x, dict) else x
    return (x * scale + shift if mode == "plain" else -x), None


CALLS = [
    *[((x,), {}) for x in (X, X.T, X[::2], X.astype(int), X.astype(np.float32), X.astype(">f8"), X[0], {"x": X})],
    *[((X.astype(np.float32), scale), {}) for scale in (3, 3.5, np.float64(3.5), np.array(3.5), True)],
    *[((X,), kwargs) for kwargs in ({"shift": 1.5}, {"scale": 1.5}, {"mode": "other"}, {"mode": "plain"})],
    ((X, 2, "other"), {}),
]


def test_any_call_after_any_other():
    compiled = ad.jit(function)
    for args, kwargs in itertools.chain(*itertools.product(CALLS, repeat=2)):
        np.testing.assert_array_equal(compiled(*args, **kwargs)[0], function(*args, **kwargs)[0], strict=True)


def test_static_arguments_compile_once_for_each_value():
    traced = []

    def head(x, n):
        traced.append(n)
        return x[:n]

    compiled = ad.jit(head, static_argnames="n")
    assert [len(compiled(X, n)) for n in (1, 2, 1, 1)] == [1, 2, 1, 1]
    assert traced == [1, 2]
    assert len(compiled(X, n=3)) == 3


def test_threads_may_call_it_with_different_shapes():
    compiled = ad.jit(lambda x: np.tanh(x).sum())
    sizes = [3, 300_000, 4] * 20
    with ThreadPoolExecutor(3) as callers:
        totals = list(callers.map(lambda n: compiled(np.ones(n)), sizes))
    np.testing.assert_allclose(totals, np.tanh(1) * np.array(sizes))
