"""The functions that `engine.py` differentiates, each written once for all the engines.

A function takes a `Library` and returns a loss of (parameters, *data), and a maker of its arguments at some sizes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy


class Library(NamedTuple):
    np: Any
    relu: Callable[..., Any]
    logsumexp: Callable[..., Any]
    softmax: Callable[..., Any]
    conv2d: Callable[..., Any]
    scan: Callable[..., Any]


def normal(*shape: int, scale: float = 1.0) -> numpy.ndarray:
    return (numpy.random.default_rng(shape).normal(size=shape) * scale).astype(numpy.float32)


def weights(*shape: int) -> numpy.ndarray:
    return normal(*shape, scale=numpy.prod(shape[:-1]) ** -0.5)


def integers(high: int, count: int) -> numpy.ndarray:
    return numpy.random.default_rng(high).integers(high, size=count, dtype=numpy.int32)


def rosenbrock(lib: Library, n: int) -> tuple[Any, ...]:
    return lambda x: lib.np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2), normal(n)


def oscillator(lib: Library, n: int) -> tuple[Any, ...]:
    def loss(p: Any, t: Any, y: Any) -> Any:
        return lib.np.mean((p[0] * lib.np.exp(-p[1] * t * t) * lib.np.sin(p[2] * t + p[3]) - y) ** 2)

    return loss, abs(normal(4)), normal(n), normal(n)[::-1].copy()


def logistic(lib: Library, rows: int, columns: int) -> tuple[Any, ...]:
    def loss(w: Any, x: Any, y: Any) -> Any:
        return lib.np.mean(lib.np.logaddexp(0, -y * (x @ w))) + 0.01 * lib.np.sum(w * w)

    return loss, normal(columns, scale=0.1), normal(rows, columns), numpy.sign(normal(rows))


def mlp(lib: Library, rows: int, width: int) -> tuple[Any, ...]:
    def loss(layers: Any, x: Any, y: Any) -> Any:
        for layer in layers:
            logits = x @ layer["w"] + layer["b"]
            x = lib.relu(logits)
        return lib.np.mean(lib.logsumexp(logits, axis=1) - lib.np.sum(logits * y, axis=1))

    layers = [{"w": weights(width, n), "b": normal(n)} for n in (width, width, 10)]
    return loss, layers, normal(rows, width), numpy.eye(10, dtype=numpy.float32)[integers(10, rows)]


def convolution(lib: Library, rows: int, side: int, channels: int) -> tuple[Any, ...]:
    def loss(kernels: Any, x: Any) -> Any:
        return lib.np.mean(lib.conv2d(lib.relu(lib.conv2d(x, kernels[0])), kernels[1]) ** 2)

    return loss, (weights(3, 3, 3, channels), weights(3, 3, channels, channels)), normal(rows, side, side, 3)


def attention(lib: Library, rows: int, length: int, width: int) -> tuple[Any, ...]:
    def loss(w: Any, x: Any) -> Any:
        query, key, value = (lib.np.einsum("bti,io->bto", x, each) for each in w)
        scores = lib.np.einsum("bqi,bki->bqk", query, key) / width**0.5
        return lib.np.mean(lib.np.tanh(x + lib.np.einsum("bqk,bki->bqi", lib.softmax(scores, axis=-1), value)) ** 2)

    return loss, list(normal(3, width, width, scale=width**-0.5)), normal(rows, length, width)


def recurrent(lib: Library, steps: int, rows: int, width: int) -> tuple[Any, ...]:
    def loss(w: Any, xs: Any) -> Any:
        last, _ = lib.scan(lambda h, x: (lib.np.tanh(h @ w + x), None), xs[0], xs)
        return lib.np.sum(last**2)

    return loss, weights(width, width), normal(steps, rows, width)


def particles(lib: Library, n: int) -> tuple[Any, ...]:
    def energy(x: Any) -> Any:
        return lib.np.sum(1 / lib.np.sqrt(lib.np.sum((x[:, None] - x) ** 2, axis=-1) + 0.1))

    return energy, normal(n, 3)


def mixture(lib: Library, rows: int, parts: int, width: int) -> tuple[Any, ...]:
    def loss(p: Any, x: Any) -> Any:
        z = (x[:, None] - p["mean"]) * lib.np.exp(-p["spread"])
        return -lib.np.mean(lib.logsumexp(-lib.np.sum(0.5 * z * z + p["spread"], axis=-1), axis=1))

    return loss, {"mean": normal(parts, width), "spread": normal(parts, width, scale=0.1)}, normal(rows, width)


def factorisation(lib: Library, rows: int, users: int, width: int) -> tuple[Any, ...]:
    def loss(tables: Any, user: Any, item: Any, y: Any) -> Any:
        return lib.np.mean((lib.np.sum(tables[0][user] * tables[1][item], axis=1) - y) ** 2)

    tables = normal(users, width), normal(users // 2, width)
    return loss, tables, integers(users, rows), integers(users // 2, rows), normal(rows)


def gaussian_process(lib: Library, n: int) -> tuple[Any, ...]:
    def loss(p: Any, x: Any, y: Any, identity: Any) -> Any:
        kernel = p[0] * lib.np.exp(-p[1] * (x[:, None] - x) ** 2) + (1 + p[2]) * identity
        return y @ lib.np.linalg.solve(kernel, y) + lib.np.linalg.slogdet(kernel)[1]

    return loss, abs(normal(3)), normal(n), numpy.sin(normal(n)), numpy.eye(n, dtype=numpy.float32)


# The sizes of the small and of the large case.
CASES: dict[Callable[..., Any], tuple[tuple[int, ...], ...]] = {
    rosenbrock: ((10,), (1_000_000,)),
    oscillator: ((50,), (500_000,)),
    logistic: ((32, 8), (20_000, 200)),
    mlp: ((8, 16), (512, 512)),
    convolution: ((1, 8, 4), (32, 28, 32)),
    attention: ((1, 8, 16), (16, 128, 64)),
    recurrent: ((10, 1, 8), (100, 32, 128)),
    particles: ((8,), (1000,)),
    mixture: ((16, 3, 2), (10_000, 20, 16)),
    factorisation: ((16, 20, 4), (50_000, 20_000, 32)),
    gaussian_process: ((8,), (400,)),
}
