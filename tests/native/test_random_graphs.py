"""On random graphs, native code is the interpreter and gradients are finite differences, at every vector width."""

import random

import llvmlite.binding as llvm
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import autodiff as ad
from autodiff.native import Program, arithmetic, machine, split

SIZES = (1, 2, 3, 5, 8, 16, 17, 35, 70)
UNARY = (np.sin, np.cos, np.tanh, np.negative, abs, ad.nn.relu, ad.nn.sigmoid, ad.nn.softplus, np.arctan, np.square)
BINARY = (np.add, np.add, np.subtract, np.multiply, np.logaddexp, lambda x, y: np.where(x > 0.1, y, x * 0.5))


def fitted(y, shape):
    """Some of `y`, to broadcast against `shape`."""
    if y.ndim <= len(shape) and all(a in (1, b) for a, b in zip(y.shape[::-1], shape[::-1], strict=False)):
        return y
    return y.ravel()[np.arange(shape[-1]) % y.size] if shape else y.mean()


def grown(choices, x, y):
    """One more value from two earlier ones."""
    pick = choices.choice
    if not x.ndim:
        return x * y
    axis, step = choices.randrange(x.ndim), pick((1, 1, 2, 3, -1, -2))
    size, before = x.shape[axis], (slice(None),) * axis
    moves = [
        *[lambda: pick(UNARY)(x)] * 3,
        *[lambda: pick(BINARY)(x, fitted(y, x.shape))] * 5,
        lambda: pick((np.mean, np.max, np.min, ad.nn.logsumexp))(x, axis, keepdims=pick((True, False))),
        lambda: x.transpose(choices.sample(range(x.ndim), x.ndim)),
        lambda: x.reshape(pick((x.shape[::-1], (-1, size), (*x.shape[:2], -1)))),
        lambda: x[(*before, slice(choices.randrange(size), None, step))],
        lambda: x[(*before, slice(1, None))] * x[(*before, slice(-1))] if size > 1 else x,
        lambda: x.take([choices.randrange(-size, size) for _ in range(pick(SIZES))], axis),
        lambda: np.concatenate([x, np.sin(x)], axis),
        lambda: np.pad(x, [(i == axis, 2 * (i == axis)) for i in range(x.ndim)], constant_values=-0.3),
        lambda: np.cumsum(x, axis) / size,
        lambda: np.lib.stride_tricks.sliding_window_view(x, min(size, 3), axis),
        lambda: x[..., None] - y.ravel()[: pick(SIZES)],
        lambda: np.tanh(np.tensordot(x, np.cos(x), (axis, axis)) / size),
        lambda: x @ np.sin(x).mT / x.shape[-1] if x.ndim > 1 else x @ x / size,
        lambda: ad.scan(lambda carry, row: (np.tanh(carry + row), carry * row), x[0], x, reverse=step < 0)[1],
    ]
    result = pick(moves)()
    return result if result.size <= 20_000 and result.ndim <= 4 else x


def random_graph(seed, dtype):
    choices, rng = random.Random(seed), np.random.default_rng(seed)
    shape = [choices.choice(SIZES) for _ in range(choices.randint(1, 3))]
    args = [rng.normal(size=each).astype(dtype) for each in (shape[:2] + shape[2:][: shape[0] < 20], shape[-1:])]

    def function(*values):
        values = list(values)
        for _ in range(choices.randint(3, 14)):
            values.append(grown(choices, choices.choice(values[-3:]), choices.choice(values)))
        return sum(np.sin(x).mean() for x in values[-3:]), values[-2:]

    return ad.trace(function, *args), args


def check_native(seed, eagerness, threads, monkeypatch):
    monkeypatch.setattr(arithmetic, "LARGE_BYTES", eagerness)
    monkeypatch.setattr(split, "MIN_WORK", eagerness)
    for dtype, tolerance in ((np.float64, 1e-9), (np.float32, 2e-3)):
        graph, args = random_graph(seed, dtype)
        # Rounding to float32 can break a tie, which would move a gradient.
        graph = ad.value_and_grad(graph, (0, 1), has_aux=True) if dtype is np.float64 else graph
        for found, expected in zip(Program(graph, threads=threads)(*args), graph.replay(args), strict=True):
            np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


def cases(count):
    choices = given(seed=st.integers(0), eagerness=st.sampled_from((1, 10**6)), threads=st.integers(1, 2))
    return lambda test: settings(
        max_examples=count, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
    )(choices(test))


@cases(5)
def test_native_code_is_the_interpreter(each_width, monkeypatch, seed, eagerness, threads):
    check_native(seed, eagerness, threads, monkeypatch)


@pytest.mark.slow
@cases(40)
def test_native_code_is_the_interpreter_at_length(each_width, monkeypatch, seed, eagerness, threads):
    check_native(seed, eagerness, threads, monkeypatch)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0))
def test_gradients_are_finite_differences(seed):
    graph, args = random_graph(seed, np.float64)
    directions = [np.random.default_rng(seed).normal(size=x.shape) for x in args]
    ends = [graph(*(x + h * d for x, d in zip(args, directions, strict=True)))[0] for h in (1e-8, -1e-8)]
    gradients, _ = ad.simplify(ad.grad(graph, (0, 1), has_aux=True))(*args)
    slope = sum(np.sum(g * d) for g, d in zip(gradients, directions, strict=True))
    assert slope == pytest.approx((ends[0] - ends[1]) / 2e-8, rel=1e-4, abs=1e-6)


def test_the_same_code_compiles_for_arm(monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    monkeypatch.setattr(llvm, "get_process_triple", lambda: "aarch64-unknown-linux-gnu")
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "neoverse-n1")
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: llvm.FeatureMap(neon=True))
    machine.host.cache_clear()
    try:
        for seed in range(6):
            graph = ad.grad(random_graph(seed, (np.float32, np.float64)[seed % 2])[0], has_aux=True)
            assert Program(graph, threads=2).library.code[18] == 183  # an ELF file's number for AArch64
    finally:
        machine.host.cache_clear()
