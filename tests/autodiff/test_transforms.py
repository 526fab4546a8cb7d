"""The transformations, alone and in every order."""

import itertools
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff import serialize
from autodiff.transforms.reorder import cost

DATA = Path(__file__).parents[3] / "shared" / "data"


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def assert_trees_close(actual, expected):
    for a, b in zip(ad.tree.flatten(actual)[0], ad.tree.flatten(expected)[0], strict=True):
        assert_allclose(a, b, rtol=1e-9, atol=1e-12, strict=True)


def test_python_control_flow():
    def power(x, n):
        return 1.0 if n == 0 else x * power(x, n - 1)

    def newton(a):
        x = a
        while abs(x * x - a) > 1e-14:
            x = (x + a / x) / 2
        return x if a > 1 else -x

    assert ad.grad(power)(2.0, 5) == 80
    assert ad.grad(newton)(4.0) == pytest.approx(0.25)
    assert ad.grad(ad.grad(newton))(0.25) == pytest.approx(2)
    assert_allclose(ad.grad(lambda x: x[x > 0].sum())(np.array([1.0, -1])), [1, 0])


def test_nested_gradients_do_not_confuse_their_variables():
    assert ad.grad(lambda x: x * ad.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert ad.grad(lambda x: x * ad.grad(lambda y: x * y)(x))(3.0) == 6
    assert ad.grad(lambda x: ad.jit(lambda y: x * y)(2.0) + ad.jit(lambda: x)())(3.0) == 3


def test_the_derivative_of_a_graph_is_a_graph():
    graph = ad.trace(lambda x: np.sin(2 * x), 0.0)
    assert (graph.size, graph.depth) == (2, 2)
    for _ in range(4):
        graph = ad.grad(graph)
        assert isinstance(graph, ad.Graph)
    assert graph(0.3) == pytest.approx(16 * np.sin(0.6))
    assert "sin" in str(graph)


def test_expand_leaves_elementary_nodes():
    x = normal(3, 3)
    graph = ad.trace(lambda x: ad.nn.sigmoid(x @ x), x)
    expanded = ad.expand(graph)
    assert {node.op.name for node in expanded.nodes}.isdisjoint({"sigmoid", "contract"})
    assert expanded.depth > graph.depth == 2
    assert_allclose(expanded(x), graph(x))


@pytest.mark.parametrize("jacobian", [ad.jacobian, ad.jacfwd, ad.jacrev])
def test_jacobian_nests_arguments_inside_results(jacobian):
    a, x = normal(2, 3), normal(3)
    found, aux = jacobian(lambda a, p: ({"y": a @ p[0], "z": p[1] ** 2}, 7), (0, 1), has_aux=True)(a, [x, 3.0])
    assert aux == 7
    assert_trees_close(found["y"], (np.einsum("ij,k->ijk", np.eye(2), x), [a, np.zeros(2)]))
    assert_trees_close(found["z"], (np.zeros((2, 3)), [np.zeros(3), np.float64(6)]))
    assert_allclose(ad.hessian(lambda x: x @ a.T @ a @ x)(x), 2 * a.T @ a)


def test_vmap_axes():
    x = normal(2, 3)
    total, same = ad.vmap(lambda p, k, *, y: (p["a"] * p["b"] + y, k), ({"a": 1, "b": None}, None), (1, None))(
        {"a": x, "b": 2}, 5, y=x[0]
    )
    assert_allclose(total, 2 * x + x[0])
    assert same == 5
    assert_allclose(ad.vmap(lambda a: ad.vmap(lambda b: a @ b)(x))(x), x @ x.T)
    with pytest.raises(ValueError, match="one size"):
        ad.vmap(np.add)(x, x.T)
    with pytest.raises(ValueError, match="differs"):
        ad.vmap(np.sin, out_axes=None)(x)


def as_custom(f):
    custom = ad.custom_vjp(f)
    custom.defvjp(lambda x: (custom(x), x), lambda x, ct: ad.vjp(f, x)[1](ct))
    return custom


def looped(f):
    first = f
    return lambda x: first(first(x) * 0.5) * 0.5


# Each takes a function of a 2-vector to another: once with the transformation, once with plain Python and vjp.
WRAPPERS = {
    "jit": (ad.jit, lambda f: f),
    "checkpoint": (ad.checkpoint, lambda f: f),
    "custom_vjp": (as_custom, lambda f: f),
    "grad": (lambda f: ad.grad(lambda x: f(x)[0]), lambda f: lambda x: ad.vjp(f, x)[1](np.array([1.0, 0]))[0]),
    "jvp": (
        lambda f: lambda x: ad.jvp(f, (x,), (x,))[1],
        lambda f: lambda x: np.stack([ad.vjp(f, x)[1](row)[0] @ x for row in np.eye(2)]),
    ),
    "jacobian": (lambda f: lambda x: ad.jacobian(f)(x).sum(0), lambda f: lambda x: ad.vjp(f, x)[1](np.ones(2))[0]),
    "vmap": (lambda f: lambda x: ad.vmap(f)(np.stack([x, -x])).sum(0), lambda f: lambda x: f(x) + f(-x)),
    "cond": (
        lambda f: lambda x: ad.cond(x[0] > 0, f, lambda y: x * f(-y), x),
        lambda f: lambda x: f(x) if x[0] > 0 else x * f(-x),
    ),
    "scan": (lambda f: lambda x: ad.scan(lambda c, _: (f(c) * 0.5, None), x, length=2)[0], looped),
}
ORDERS = [*itertools.product(WRAPPERS, repeat=2)]
ORDERS += [("cond", "jvp", "custom_vjp"), ("scan", "jvp", "scan")]  # the inner two make nodes from constants alone
ORDERS += [
    pytest.param(order, marks=pytest.mark.slow)
    for order in itertools.product(WRAPPERS, repeat=3)
    if order not in ORDERS
]


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_transformations_compose(order):
    transformed = plain = lambda x: np.sin(x) * x[::-1] + x
    for name in order:
        transformed, plain = WRAPPERS[name][0](transformed), WRAPPERS[name][1](plain)
    x = np.array([0.7, -0.4])
    expected = ad.value_and_grad(lambda x: plain(x) @ x)(x)
    both = ad.value_and_grad(lambda x: transformed(x) @ x)
    assert_allclose(transformed(x), plain(x))
    assert_trees_close(both(x), expected)
    assert_trees_close(ad.jit(both)(x), expected)


def python_scan(function, carry, xs, reverse=False):
    ys = {}
    for i in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[i] = function(carry, xs[i])
    return carry, np.stack([ys[i] for i in sorted(ys)])


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_is_a_loop(reverse):
    def loss(w, h, xs, scan):
        def step(carry, x):
            a, b, count = carry
            return (b, np.tanh(w @ a + x), count + 1), np.where(count % 2, a, -b * x)

        (a, _, count), ys = scan(step, (h, np.ones(3), 0), xs, reverse=reverse)
        return a.sum() * count + np.sin(ys).sum()

    args = normal(3, 3), normal(3), normal(5, 3)
    expected = ad.value_and_grad(loss, (0, 1, 2))(*args, python_scan)
    graph = ad.trace(ad.value_and_grad(lambda *args: loss(*args, ad.scan), (0, 1, 2)), *args)
    data, constants = serialize.to_data(graph)
    for function in (
        graph,
        ad.jit(graph),
        ad.expand(graph),
        serialize.from_data(json.loads(json.dumps(data)), constants),
    ):
        assert_trees_close(function(*args), expected)


def test_scan_stays_small_and_takes_any_length():
    def total(xs):
        return ad.scan(lambda c, x: (c + x * x, c), 0, xs)[0]

    assert ad.trace(ad.grad(total), np.ones(10**6)).size == ad.trace(ad.grad(total), np.ones(3)).size
    for xs in (np.ones(0, np.float32), np.ones(1), np.arange(4, dtype=np.float32)):
        assert_trees_close(ad.jit(ad.value_and_grad(total))(xs), (xs @ xs, 2 * xs))
    with pytest.raises(TypeError, match="carry"):
        ad.scan(lambda c, x: (c + x, None), np.zeros(()), np.ones((2, 2)))


def test_cond_runs_only_the_branch_taken():
    guarded = ad.jit(lambda x, i: ad.cond(i < 3, lambda: x[i], lambda: 0))
    assert [guarded(np.arange(3, dtype=np.float32), i) for i in (2, 99)] == [2, 0]
    with pytest.raises(IndexError):
        guarded(np.ones(3, np.float32), -99)


def test_custom_vjp_is_used_and_need_not_be_traceable():
    import math

    erf = ad.custom_vjp(lambda x: math.erf(x))
    erf.defvjp(lambda x: (erf(x), x), lambda x, ct: (ct * 2 / np.sqrt(np.pi) * np.exp(-x * x),))
    assert ad.check_grad(erf, 0.5, order=3).kink is False

    clipped = ad.custom_vjp(lambda limit, x: x, nondiff_argnums=(0,))
    clipped.defvjp(lambda limit, x: (x, None), lambda limit, _, ct: (np.clip(ct, -limit, limit),))
    gradient = ad.grad(lambda xs: ad.vmap(lambda x: 5 * clipped(2.0, x))(xs).sum())
    assert list(gradient(np.ones(2))) == list(ad.jit(gradient)(np.ones(2))) == [2, 2]
    with pytest.raises(ad.TraceError, match="pass that as an argument"):
        ad.grad(lambda w: ad.custom_vjp(lambda x: x * w)(w))(1.0)


def peak_bytes(function, *args):
    tracemalloc.start()
    function(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_no_jacobian_is_built():
    x = np.full(10**6, 0.9)
    gradient = ad.grad(lambda x: 0.5 * np.sum((((x**2) ** 2) ** 2) ** 2))
    assert gradient(x)[0] == pytest.approx(8 * 0.9**15)
    assert peak_bytes(gradient, x) < 10 * x.nbytes
    assert peak_bytes(ad.jit(gradient), x) < 3 * x.nbytes


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit])
def test_checkpoint_saves_memory(wrap):
    w = normal(8, 8) / 3

    def block(x):
        for _ in range(8):
            x = np.tanh(x @ w)
        return x

    def peak(layer):
        return peak_bytes(
            wrap(ad.grad(lambda x: layer(layer(layer(layer(layer(layer(x)))))).sum())), np.ones((20000, 8))
        )

    assert peak(ad.checkpoint(block)) < 0.5 * peak(block)


def test_chains_of_products_take_the_cheapest_order():
    a, v = normal(60, 60) / 8, normal(60)
    for function, products in [
        (lambda a, v: a @ a @ a.T @ a @ v, 4),
        (lambda a, v: np.einsum("ij,jk,kl,l->i", a, a, a, v), 3),
        (ad.grad(lambda a, v: np.sin(a @ a @ a @ v).sum()), 12),
    ]:
        graph = ad.simplify(ad.trace(function, a, v))
        assert cost(graph.nodes) <= products * 60 * 60
        assert_allclose(graph(a, v), function(a, v), atol=1e-12)


@pytest.mark.slow
def test_a_long_chain_needs_no_recursion():
    def chain(x):
        for _ in range(50_000):
            x = x * 1.00001 + 1
        return x

    assert ad.grad(chain)(0.0) == pytest.approx(1.00001**50_000)


NIST = {
    "Misra1a": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "Thurber": lambda b, x: np.polyval(b[3::-1], x) / (1 + x * np.polyval(b[:3:-1], x)),
}


@pytest.mark.skipif(not DATA.exists(), reason="../shared/data is absent")
@pytest.mark.parametrize("name", NIST)
def test_gauss_newton_reaches_nists_certified_values(name):
    lines = (DATA / f"{name}.dat").read_text().splitlines()
    _, b, certified, _ = np.array(
        [line.split()[2:] for line in lines if line.strip()[:1] == "b" and "=" in line], float
    ).T
    y, x = np.loadtxt(lines[60:]).T

    def residuals(b):
        return NIST[name](b, x) - y

    jacobian = ad.jit(ad.jacobian(residuals))
    for _ in range(100):
        b = b - np.linalg.lstsq(jacobian(b), residuals(b))[0]
    assert_allclose(b, certified, rtol=1e-8)
