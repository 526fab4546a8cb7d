import pickle

import numpy as np
import pytest

import autodiff as ad
from autodiff.native import Program, compile_graph, jit

pytestmark = pytest.mark.usefixtures("each_width")
RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.normal(size=shape).astype(dtype)


def agrees(function, *args, tolerance=2e-5):
    graph = ad.trace(function, *args)
    with np.errstate(all="ignore"):
        expected = ad.tree.flatten(graph(*args))[0]
    for got, wanted in zip(ad.tree.flatten(compile_graph(graph)(*args))[0], expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"])
def test_elementary_functions_are_within_four_ulps(name, dtype):
    info = np.finfo(dtype)
    sizes = np.concatenate([np.geomspace(info.smallest_subnormal, info.max / 2, 4000), RNG.uniform(0, 750, 4000)])
    special = [0, 1, np.inf, np.nan, info.max, *RNG.uniform(0, 2, 4000)]
    x = np.concatenate([sizes, special]).astype(dtype)
    x = np.concatenate([x, -x])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.longdouble)).astype(dtype)
    got = jit(getattr(np, name))(x)
    np.testing.assert_allclose(got, expected, rtol=4 * info.eps, atol=2 * info.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m, k, n", [(2, 2, 2), (7, 5, 3), (13, 600, 33), (400, 257, 17), (1, 9, 40), (9, 40, 1)])
def test_products_of_any_layout(m, k, n, dtype):
    def products(a, at, b, bt):
        return a @ b, at.T @ b, a @ bt.T, at.T @ bt.T, a[::-1] @ b[:, ::-1]

    shapes = [(m, k), (k, m), (k, n), (n, k)]
    agrees(products, *(normal(*shape, dtype=dtype) for shape in shapes), tolerance=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_matrices(dtype):
    def factors(a, b):
        return np.linalg.solve(a, b), np.linalg.slogdet(a), np.linalg.cholesky(a @ a.mT)

    agrees(factors, normal(2, 19, 19, dtype=dtype) / 9 + np.eye(19, dtype=dtype), normal(2, 19, 35, dtype=dtype))


def test_stacked_and_very_large_products():
    agrees(np.matmul, normal(3, 5, 7), normal(3, 7, 19))
    agrees(np.matmul, normal(600, 601), normal(601, 602), tolerance=1e-3)


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (3, 70), (70, 3), (2, 33, 5)])
def test_reductions_along_every_axis(shape):
    def reductions(x):
        axes = [None, *range(x.ndim)]
        extremes = [f(x, axis) for f in (np.max, np.min) for axis in axes if x.size]
        return [np.sum(x * x, axis) for axis in axes], [np.any(x > 1, axis) for axis in axes], extremes

    agrees(reductions, normal(*shape))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint8, np.uint32])
def test_integer_arithmetic_at_its_edges(dtype):
    info = np.iinfo(dtype)
    x = np.array([info.min, -7, -1, 0, 1, 3, 7, 64, info.max]).astype(dtype)
    agrees(lambda a, b: (a // b, a % b, a << b, a >> b, a * b, abs(a), np.sign(a), a < b), x[:, None], x, tolerance=0)


def test_gradient_of_a_batch_with_lookups_and_bags():
    indices, weights = RNG.integers(0, 50, 30).astype(np.int32), normal(30)

    def loss(params, x, ids, start, label):
        pooled = ad.nn.embedding_bag(params["table"], ad.nn.Bag(indices, weights, start, start + 3))
        h = ad.nn.relu(np.concatenate([x, params["table"][ids].ravel(), pooled]) @ params["w"])
        return ad.nn.cross_entropy(h[::-1][:5], label)

    params = {"table": normal(50, 4), "w": normal(3 + 8 + 4, 9)}
    batch = normal(11, 3), RNG.integers(-50, 50, (11, 2)), RNG.integers(0, 27, 11), RNG.integers(0, 5, 11)
    agrees(ad.value_and_grad(lambda p, *rows: ad.vmap(loss, (None, 0, 0, 0, 0))(p, *rows).sum()), params, *batch)


def test_a_long_sum_keeps_its_digits():
    assert jit(np.mean)(np.full(2_000_001, 0.1, np.float32)) == pytest.approx(0.1, rel=1e-6)


def test_an_index_out_of_bounds_raises_and_the_next_call_works():
    lookup = jit(lambda table, index: table[index])
    with pytest.raises(IndexError, match="index 9 is out of bounds for an axis of size 4"):
        lookup(np.arange(4.0), np.array([1, 9, 2]))
    np.testing.assert_array_equal(lookup(np.arange(4.0), np.array([1, -1, 2])), [1, 3, 2])


def test_types_without_code_go_through_numpy():
    agrees(lambda x, y: ((x * x).T, x, y // 0.3), normal(3, 2, dtype=np.float16), normal(4))


def test_outputs_may_overwrite_inputs():
    import ctypes

    def swap(x, y):
        return x + y, x[::-1] * 2

    x, y = normal(40), normal(40)
    expected = swap(x, y)
    binding = Program(ad.trace(swap, x, y), in_place={0: 0, 1: 1}).bind([x, y], [x, y])
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(int(binding.table[0]))(binding.table[1:].ctypes.data)
    np.testing.assert_array_equal((x, y), expected)


def test_a_program_survives_pickling():
    x = normal(20)
    program = Program(ad.trace(lambda x: x * np.arange(20, dtype=np.float32), x))
    first = program(x)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(program))(x), first)
