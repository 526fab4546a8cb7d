"""One table of functions, held against NumPy, finite differences, a loop over samples and the interpreter."""

import json
import zlib

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import autodiff as ad
from autodiff import serialize

PICKS = np.array([[2, 0], [2, -1]])
MASK = np.array([[True, False, True, True], [False, False, True, False], [True, True, False, False]])


def definite(a):
    return a @ a.mT + np.eye(a.shape[-1], dtype=a.dtype)


def squashed(x):
    return np.tanh(x) * 0.9


def above(x, floor=0.5):
    return x * x + floor


# Expressions in x and y. They work on any shapes that broadcast.
ELEMENTWISE = """
x + y; x - y; x * y; x / above(y); -x; +x; abs(x); x // above(y); x % above(y); 2 - x; 1 / above(x); 2.0 ** x
above(x) ** y; x ** 0; x ** 1; x ** 2.0; x ** 3; x ** 4; x ** 5; above(x) ** 0.5; above(x) ** -1; above(x) ** -1.5
np.maximum(x, y); np.minimum(x, 0.1); np.fmax(x, y); np.fmin(x, y); np.hypot(x, y); np.arctan2(x, y)
np.logaddexp(x, y); np.float_power(above(x), y); np.heaviside(x, y); np.where(x > y, x, y * y); np.where(x <= 0, 1, y)
np.select([x > 1, y < 0], [x, y], 2); np.clip(x, -0.5, 0.5); x.clip(max=y); np.clip(x, a_min=0, a_max=None)
np.exp(x); np.exp2(x); np.expm1(x); np.log(above(x)); np.log2(above(x)); np.log10(above(x)); np.log1p(above(x))
np.sqrt(above(x)); np.cbrt(x); np.square(x); np.reciprocal(above(x)); np.fabs(x); np.sin(x); np.cos(x); np.sinc(x)
np.tan(squashed(x)); np.arcsin(squashed(x)); np.arccos(squashed(x)); np.arctan(x); np.sinh(x); np.cosh(x); np.tanh(x)
np.arcsinh(x); np.arccosh(above(x, 1.5)); np.arctanh(squashed(x)); np.radians(x); np.degrees(x); np.nan_to_num(x)
np.sign(x) * y; np.floor(x); np.ceil(x); np.rint(x); np.trunc(x); x.round(1); np.polyval(np.ones(3, x.dtype), x)
x == y; x != y; x >= y; np.isnan(x) | np.isinf(y); np.isfinite(x) & ~(y < 0); np.isclose(x, y); np.logical_not(x > 0)
np.logical_xor(x > 0, y > 0); (9 * x).astype(int) % 4; (9 * x).astype(np.int32) // 4 << 1; (x > 0) * y; x.copy()
np.zeros_like(x) + np.ones_like(y) * x; np.full_like(x, 3) * x; np.stack(np.broadcast_arrays(x, y), -1)
x.sum(); np.prod(x); np.cumsum(x); np.cumprod(x); np.sort(x, None); np.linalg.norm(x); np.any(x > 1); np.all(x > -1)
x.flatten(); x.T; x[...]; x[None]; np.flip(x); np.tile(x, 2); np.repeat(x, 2); np.roll(x, 1); np.outer(x, y)
np.atleast_2d(x); np.append(x, y); np.multiply.outer(x, y); np.kron(x, y); np.count_nonzero(x > 0); np.nansum(x)
nn.relu(x); nn.relu(x, 1); nn.leaky_relu(x); nn.elu(x); nn.gelu(x); nn.silu(x); nn.sigmoid(x); nn.softplus(x)
nn.selu(x); nn.relu6(5 * x); divmod(x, 0.7)[1]
nn.log_sigmoid(x); nn.huber(x, y); nn.hinge(x, np.sign(y)); nn.squared_error(x, y); nn.binary_cross_entropy(x, y)
"""
BY_SHAPES = {
    ((3, 4), (4,)): """
x.sum(0); np.sum(x, (0, 1), keepdims=True); np.sum(x, where=MASK); x.mean(-1); np.mean(x, 1, where=MASK); x.prod(0)
x.var(); np.var(x, 0, ddof=1); x.std(1, keepdims=True); x.max(); x.max(0); np.min(x, 1, keepdims=True); np.ptp(x, 1)
np.average(x, 1, above(y)); np.nanmean(x, 0); np.cov(x); x.trace(1); np.add.reduce(x); np.maximum.accumulate(x, 1)
x.cumsum(0); x.cumprod(1); np.diff(x); np.diff(x, 2, 0); np.trapezoid(x, y); np.sort(x); np.sort(x, 0); x.argsort(0)
x.argmax(); np.argmin(x, 1, keepdims=True); np.median(x, 1); np.median(x); np.percentile(x, 30, 0).astype(x.dtype)
np.searchsorted(np.sort(y), x); np.interp(x, np.sort(y), y); np.linspace(y, 2 * y, 3); x.reshape(2, -1)
x.reshape((6, 2), order='F'); x.swapaxes(0, 1); np.expand_dims(x, (0, 2)).squeeze(0); np.broadcast_to(y, (2, 4))
np.fliplr(x); np.tril(x); np.triu(x, 1); np.diag(y, -1); np.diag(x, 1); x.diagonal(-1)
np.stack(np.meshgrid(y, x[:, 0]))
sliding_window_view(x, (2, 2)); np.concatenate([x, y[None]]); np.concatenate([x, x], -1); np.stack([y, x[0]], 1)
np.hstack([y, y[0]]); np.vstack([x, y]); np.dstack([x, x]); np.column_stack([x.T, y]); np.block([[x, x], [y, y]])
np.split(x, 2, 1)[1]; np.split(x, [1, 9])[2]; np.array_split(y, 3)[0]; np.hsplit(x, 4)[2]; np.unstack(x)[1]
np.pad(x, 1); np.pad(x, ((0, 2), (1, 0)), constant_values=3); np.pad(x, 2, 'reflect'); np.pad(y, (5, 1), 'wrap')
np.pad(x, 1, 'edge'); np.tile(x, (2, 1, 2)); np.repeat(x, [1, 0, 2], 0); x.repeat(2, 1); np.roll(x, (1, -1), (0, 1))
np.delete(x, 1, 1); x[1]; x[-1, 2]; x[::-1, 3:0:-2]; x[2:1]; x[..., None, 1]; x[PICKS]; x[:, PICKS]
x[[0, 0, 1], [1, 1, 3]]
x[PICKS, 1:]; x[MASK]; x[:, MASK[0]]; x[[]]; x[y.argmax() % 3]; x[:, y.argsort()]; x.take(PICKS); np.take(x, PICKS, 1)
np.take_along_axis(x, x.argsort(1)[:, :2], 1); ad.at(x)[1].set(y); ad.at(x)[PICKS].add(y)
ad.at(y)[x.argmax(1)].set(x[:, 0])
ad.at(MASK)[y.argmax() % 3].get() * y; ad.array([[y[0], 1], [0, y[1]]], x.dtype); x @ y; x.dot(y); y @ x.T; x.T @ x
y @ y
np.inner(x, x); np.vdot(x, x); np.vecdot(x, y); np.tensordot(x, x); np.tensordot(x, y, 0); np.cross(x[:, :3], y[1:])
np.convolve(y, x[:, 0]); np.convolve(x[0, :2], y, 'same'); np.correlate(x.ravel(), y, 'same'); np.correlate(x[:, 0], y)
np.linalg.multi_dot([y, x.T, x, x.T]); np.einsum('ij,j', x, y); np.einsum('ij,kj,k->i', x, x, x[:, 0])
np.einsum('ij->', x)
np.einsum('ii->i', x[:, :3]); np.einsum('ij,ij,j,j,ik,ik->k', x, x, y, y, x, x); np.einsum('ij,ij->j', x, y[None])
np.einsum(x, [0, 1], y, [1], [1, 0]); np.einsum('i,j,k,l,m,n->', y, y, y, y, y, y); np.linalg.norm(x, axis=1)
np.linalg.norm(y, 1); np.linalg.norm(y, 3); np.linalg.norm(x, np.inf); np.linalg.norm(x, 'fro', keepdims=True)
nn.softmax(x); nn.log_softmax(x, 0); nn.logsumexp(x); nn.logsumexp(x, 1, True); nn.cross_entropy(x, np.array([0, 3, 1]))
nn.layer_norm(x, y, y); nn.attention(x, x, x, causal=True); nn.one_hot(y.argmax(), 4, x.dtype) * x
nn.dropout(x, 0.5, 7); nn.softmax(x, where=MASK); nn.cross_entropy(x, nn.softmax(x * y)); np.diff(x, prepend=y[0])
np.diff(x, axis=0, append=y[None]); np.std(x, 0, correction=1); np.array_equal(x, x); np.einsum('ij,ik->kj', x, x)
np.einsum('ij,k->i', x, y); np.einsum('ij,j->ij', x, y[:1])
""",
    ((2, 4, 4), (4, 3)): """
x @ y; y.T @ x; x @ x[:1]; np.dot(y.T, x); np.moveaxis(x, 0, -1); x.transpose(1, 0, 2); x[[0, 1], :, [1, 2]]
x[0, :, PICKS]
np.einsum('...ij,jk->...ki', x, y); np.einsum('bii', x); np.linalg.solve(definite(x), y)
np.linalg.solve(definite(x), y[:, 0])
np.linalg.solve(definite(np.tri(4, dtype=y.dtype)), y); np.linalg.inv(definite(x) + np.triu(x) / 9)
np.linalg.cholesky(definite(x)); np.linalg.cholesky(definite(x) + np.triu(x, 1)); np.linalg.slogdet(x).logabsdet
np.linalg.slogdet(x).sign; np.linalg.det(x); np.linalg.det(y[:3]); np.linalg.det(y[:2, :2])
np.linalg.matrix_power(x, 5)
nn.conv2d(x, y.reshape(3, 1, 4, 1)); nn.conv2d(x[..., None], y.reshape(2, 2, 1, 3), 2, 'valid'); nn.max_pool(x)
nn.max_pool(x, 3, 2, 'same'); nn.avg_pool(x, (2, 3), 1, 'same')
""",
    ((0, 3), (3, 2)): "x @ y; x.T @ x; x.sum(0); x.max(1); np.sort(x); x.cumsum(0); np.pad(x, 1); np.vstack([x, y.T])",
}


def expressions(text):
    return [each.strip() for each in text.replace("\n", ";").split(";") if each.strip()]


USUAL = [(text, ((2, 3), (3,))) for text in expressions(ELEMENTWISE)]
USUAL += [(text, shapes) for shapes, texts in BY_SHAPES.items() for text in expressions(texts)]
EDGES = [(text, shapes) for text in expressions(ELEMENTWISE) for shapes in [((), ()), ((0, 2), (1,))]]


def table(cases, quick=1):
    """Every `quick`th case runs by default, and the others with the slow tests."""
    marked = [
        pytest.param(*case, id=f"{case[0]} {case[1][0]}", marks=[pytest.mark.slow] if i % quick else [])
        for i, case in enumerate(cases)
    ]
    return pytest.mark.parametrize(("text", "shapes"), marked)


def prepare(text, shapes, dtype=np.float64):
    rng = np.random.default_rng(zlib.crc32(text.encode()))
    names = globals() | {"nn": ad.nn, "sliding_window_view": sliding_window_view}
    return eval(f"lambda x, y: {text}", names), [rng.normal(size=shape).astype(dtype) for shape in shapes], rng


def assert_same(actual, expected, tolerance=1e-10):
    for a, b in zip(ad.tree.flatten(actual)[0], ad.tree.flatten(expected)[0], strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)


def with_gradient(function):
    return ad.value_and_grad(lambda x, y: np.sum(np.sin(function(x, y) * 0.3)), (0, 1))


@table(USUAL + EDGES)
def test_value_and_dtype_are_numpys(text, shapes):
    for dtype, tolerance in ((np.float64, 1e-12), (np.float32, 2e-5)):
        function, args, _ = prepare(text, shapes, dtype)
        graph = ad.trace(function, *args)
        data, constants = serialize.to_data(ad.simplify(graph))
        saved = serialize.from_data(json.loads(json.dumps(data)), constants)
        expected = np.asarray(function(*args))
        assert (graph.outputs[0].shape, graph.outputs[0].dtype) == (expected.shape, expected.dtype)
        for result in (graph(*args), saved(*args), ad.expand(graph)(*args), ad.vjp(function, *args)[0]):
            assert_same(result, expected, tolerance if expected.dtype == dtype else max(tolerance, 1e-5))


@table(USUAL + EDGES[::2] + EDGES[1::8])
def test_derivatives_are_finite_differences_to_second_order(text, shapes):
    function, args, rng = prepare(text, shapes)
    direction = [rng.normal(size=shape) for shape in shapes]

    def difference(f):
        ends = [f(*(x + h * d for x, d in zip(args, direction, strict=True))) for h in (1e-6, -1e-6)]
        return (ends[0] - ends[1]) / 2e-6

    def total(x, y):
        return np.sum(np.sin(function(x, y) * 0.3))

    def along(f):
        return lambda *at: sum(np.sum(g * d) for g, d in zip(ad.grad(f, (0, 1))(*at), direction, strict=True))

    for f in (total, along(total)):
        assert along(f)(*args) == pytest.approx(difference(f), rel=1e-5, abs=1e-7)
    assert ad.jvp(total, args, direction)[1] == pytest.approx(along(total)(*args), abs=1e-12)


@table(USUAL + EDGES, quick=2)
def test_vmap_is_a_loop(text, shapes):
    function, args, rng = prepare(text, shapes)
    both = with_gradient(function)
    for axes in ((0, 0), (-1, None), (None, 0)):
        samples = [
            [x if a is None else rng.normal(size=x.shape) for x, a in zip(args, axes, strict=True)] for _ in "ab"
        ]
        stacked = [xs[0] if a is None else np.stack(xs, a) for *xs, a in zip(*samples, axes, strict=True)]
        looped = zip(*(ad.tree.flatten(both(*sample))[0] for sample in samples), strict=True)
        assert_same(ad.vmap(both, axes)(*stacked), [np.stack(leaves) for leaves in looped], 1e-8)


@table(USUAL + EDGES, quick=5)
def test_native_code_is_the_interpreter(text, shapes):
    for dtype, tolerance in ((np.float64, 1e-9), (np.float32, 1e-3)):
        function, args, _ = prepare(text, shapes, dtype)

        def everything(x, y, function=function):
            return function(x, y), with_gradient(function)(x, y)

        assert_same(ad.jit(everything)(*args), ad.trace(everything, *args)(*args), tolerance)
