"""Times gradients beside JAX and autograd, after checking that all three agree.

    python benchmarks/engine.py small|large [FUNCTION ...]
    python benchmarks/engine.py chain

JAX gets its inputs as device arrays and dispatches synchronously, which is its fastest way on a CPU.
"""

import gc
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import autograd
import autograd.numpy as anp
import jax
import numpy as np
from engine_functions import CASES, Library

import autodiff as ad

ROUNDS, SECONDS = 7, 0.04  # the best of these rounds counts


def jax_conv2d(x: Any, kernel: Any) -> Any:
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def autograd_conv2d(x: Any, kernel: Any) -> Any:
    side, padded = x.shape[1], anp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), "constant")
    return sum(anp.tensordot(padded[:, i : i + side, j : j + side], kernel[i, j], 1) for i, j in np.ndindex(3, 3))


def autograd_logsumexp(x: Any, axis: int) -> Any:
    peak = np.max(autograd.tracer.getval(x), axis, keepdims=True)
    return anp.log(anp.sum(anp.exp(x - peak), axis)) + peak.squeeze(axis)


def autograd_softmax(x: Any, axis: int) -> Any:
    weights = anp.exp(x - np.max(autograd.tracer.getval(x), axis, keepdims=True))
    return weights / anp.sum(weights, axis, keepdims=True)


def python_scan(step: Callable[..., Any], carry: Any, xs: Any) -> Any:
    for x in xs:
        carry, _ = step(carry, x)
    return carry, None


OURS = Library(np, ad.nn.relu, ad.nn.logsumexp, ad.nn.softmax, ad.nn.conv2d, ad.scan)
JAX = Library(jax.numpy, jax.nn.relu, jax.nn.logsumexp, jax.nn.softmax, jax_conv2d, jax.lax.scan)
AUTOGRAD = Library(anp, lambda x: anp.maximum(x, 0), autograd_logsumexp, autograd_softmax, autograd_conv2d, python_scan)


def first_call(function: Callable[..., Any], args: Any) -> tuple[float, Any]:
    gc.collect()  # with JAX imported, a full collection would add 50 ms to whichever call met it
    start = time.perf_counter()
    result = jax.block_until_ready(function(*args))
    return time.perf_counter() - start, result


def race(*calls: Callable[[], Any]) -> list[float]:
    """The seconds of each. They take turns, so that a slow spell of the machine meets them all."""
    timers = [timeit.Timer(call) for call in calls]
    counts = [max(1, int(SECONDS / timer.timeit(1))) for timer in timers]
    rounds = [[timer.timeit(n) / n for timer, n in zip(timers, counts, strict=True)] for _ in range(ROUNDS)]
    return np.min(rounds, 0).tolist()


def waiting(function: Callable[..., Any], result: Any) -> Callable[..., Any]:
    """Waits for one leaf of JAX's result, which is cheaper than walking them all."""
    if isinstance(result, jax.Array):
        return lambda *args: function(*args).block_until_ready()
    return lambda *args: jax.tree_util.tree_leaves(function(*args))[0].block_until_ready()


def compare(case: Callable[..., Any], size: str) -> str:
    sizes = CASES[case][["small", "large"].index(size)]
    loss, *args = case(OURS, *sizes)
    on_device = jax.device_put(args)
    ours, jitted = ad.jit(ad.grad(loss)), jax.jit(jax.grad(case(JAX, *sizes)[0]))
    (first, gradient), (jax_first, expected) = first_call(ours, args), first_call(jitted, on_device)
    if size == "large":  # a large computation may return before it is done
        jitted = waiting(jitted, expected)
    compiled, jax_compiled = race(partial(ours, *args), partial(jitted, *on_device))
    losses = case(OURS._replace(scan=python_scan), *sizes)[0], case(AUTOGRAD, *sizes)[0]
    calls = partial(ad.grad(losses[0]), *args), partial(autograd.grad(losses[1]), *args)
    uncompiled, theirs = (call() for call in calls)
    eager, autograd_eager = race(*calls)
    for found in (gradient, uncompiled, theirs):
        for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
            np.testing.assert_allclose(a, b, atol=5e-3 * abs(b).max(), err_msg=case.__name__)
    pairs = [(compiled, jax_compiled, 1e6), (first, jax_first, 1e3), (eager, autograd_eager, 1e6)]
    cells = [
        f"{ours * unit:,.{ours * unit < 100:d}f} | {other * unit:,.{other * unit < 100:d}f} | {other / ours:.1f}"
        for ours, other, unit in pairs
    ]
    return f"| {case.__name__} | {' | '.join(cells)} |"


def chain() -> None:
    for length in (1_000, 10_000, 100_000):

        def function(x: Any, length: int = length) -> Any:
            for _ in range(length // 2):
                x = x * 1.00001 + 1
            return x

        times = [
            min(timeit.repeat(lambda g=grad: g(function)(0.5), number=1, repeat=3)) for grad in (ad.grad, autograd.grad)
        ]
        print(f"{length:>7,} operations: {times[0] / length * 1e6:.1f} µs each; autograd {times[1] / length * 1e6:.1f}")


def main(size: str = "small", *names: str) -> None:
    if size == "chain":
        return chain()
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    for engine in (ad, jax):  # so that no first call pays for starting its compiler
        engine.jit(engine.grad(lambda x: (x * x).sum()))(np.ones(3, np.float32))
    print("| function | jit, µs | JAX | ratio | first call, ms | JAX | ratio | uncompiled, µs | autograd | ratio |")
    print("|---" * 10 + "|")
    for case in CASES:
        if not names or case.__name__ in names:
            print(compare(case, size), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
