"""Gradients of sliced arrays, which are computed stretch by stretch."""

import numpy as np
import pytest

import autodiff as ad
from autodiff.native import arithmetic

FUNCTIONS = {
    "neighbours": lambda x: (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2,
    "second differences": lambda x: np.diff(x, 2) ** 2 * x[0, 2:],
    "three points": lambda x: (x[:, 2:] - 2 * x[:, 1:-1] + x[:, :-2]) ** 2 * x[:, :1],
    "two axes": lambda x: (x[1:, 1:] - x[:-1, 1:]) * (x[1:, 1:] - x[1:, :-1]),
    "with a gap": lambda x: x[:2] * np.exp(x[-2:]),
    "single rows": lambda x: x[0] * x[3] + x.sum(0),
    "strided": lambda x: x[::2] * x[1::2] * x[::-1][:3],
    "padded": lambda x: np.pad(x[1:] ** 2, ((1, 0), (0, 0))) * x + np.pad(x[2:], ((0, 2), (0, 0))),
    "branches": lambda x: np.where(x[1:] > 0, x[:-1] * x[1:], x[:-1]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_stretches_make_up_the_whole(monkeypatch, name):
    monkeypatch.setattr(arithmetic, "LARGE_BYTES", 1)
    x = np.random.default_rng(0).normal(size=(6, 9))
    gradient = ad.grad(lambda x: np.sum(FUNCTIONS[name](x) ** 2))
    for function in (gradient, ad.grad(lambda x: np.sum(gradient(x) * x))):
        np.testing.assert_allclose(ad.jit(function)(x), function(x), rtol=1e-10, atol=1e-10)
