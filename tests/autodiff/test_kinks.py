"""Kinks, ties and branches not taken: eager, interpreted, compiled, forwards and batched."""

import numpy as np
import pytest

import autodiff as ad
from autodiff import nn

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
MODES = {
    "eager": ad.grad,
    "graph": lambda f: lambda x: ad.grad(ad.trace(f, x))(x),
    "expanded": lambda f: lambda x: ad.grad(ad.expand(ad.trace(f, x)))(x),
    "compiled": lambda f: ad.jit(ad.grad(f)),
    "batched": lambda f: lambda x: ad.grad(lambda xs: ad.vmap(f)(xs).sum())(np.stack([x, x]))[1],
    "forward": ad.jacfwd,
    "in a loop": lambda f: ad.jit(ad.grad(lambda x: ad.scan(lambda total, _: (total + f(x), None), 0.0, length=1)[0])),
}
W = np.array([[1.0, 2.0], [3.0, 4.0]])
CASES = {
    "sqrt not taken": (lambda x: np.where(x > 0, np.sqrt(x), 0), -1, 0),
    "x log x not taken": (lambda x: np.where(x > 0, x * np.log(x), 0), 0, 0),
    "nested branches": (lambda x: np.where(x < 0, 2 * x, np.where(x < 9, np.exp(np.sqrt(x)), 0)), -1, 2),
    "branch behind a sum": (lambda x: np.where(x.min() > 0, np.log(x).sum(), x.sum()), [0, 1], [1, 1]),
    "branch behind a product": (
        lambda x: np.where(x[:, :1] > 0, np.sqrt(x) @ W, 0).sum(),
        [[-1, 1], [1, 1]],
        [[0, 0], [1.5, 3.5]],
    ),
    "norm at zero": (np.linalg.norm, [0, 0], [0, 0]),
    "3-norm at zero": (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "std of equals": (np.std, [2, 2], [0, 0]),
    "hypot at zero": (lambda x: np.hypot(x, x), 0, 0),
    "x ** 0": (lambda x: x**0, 0, 0),
    "x ** 2.0": (lambda x: x**2.0, 0, 0),
    "0 ** y": (lambda y: 0.0**y, 2, 0),
    "powers of a polynomial": (lambda x: np.sum(x ** np.arange(4.0)), 0, 1),
    "logits of -inf": (lambda x: nn.cross_entropy(x, 0), [0, -np.inf, 0], [-0.5, 0, 0.5]),
    "log_softmax of -inf": (lambda x: -nn.log_softmax(x)[0], [0, -np.inf, 0], [-0.5, 0, 0.5]),
    "huge logits": (lambda x: nn.cross_entropy(x, 1), [1e4, -1e4, 0], [1, -1, 0]),
    "huge logit": (lambda x: nn.binary_cross_entropy(x, 0), 1e4, 1),
    "logit of 0": (lambda x: nn.binary_cross_entropy(x, 1), 0, -0.5),
    "logaddexp at a tie": (lambda x: np.logaddexp(x[0], x[1]), [1, 1], [0.5, 0.5]),
    "logaddexp of -inf": (lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]), [-np.inf, -np.inf, 0], [0, 0, 1]),
    "max with ties": (np.max, [2, 2, 1], [0.5, 0.5, 0]),
    "maximum(x, x)": (lambda x: np.maximum(x, x), 3, 1),
    "repeated rows": (lambda w: w[[0, 0, 1]].sum(), [5, 6, 7], [2, 1, 0]),
    "no rows": (lambda w: w[np.zeros(0, int)].sum(), [5, 6], [0, 0]),
    "prod with a zero": (np.prod, [2, 0, 3], [0, 6, 0]),
    "singular det": (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "abs": (abs, 0, 0),
    "relu": (nn.relu, 0, 0),
    "relu with slope 1": (lambda x: nn.relu(x, slope_at_zero=1), 0, 1),
    "relu with slope 7": (lambda x: nn.relu(x, 7), 0, 7),
    "chain rule at a kink": (lambda x: nn.relu(0 * x, 7), 5, 0),
    "clipped log": (lambda x: np.clip(np.log(x), -100, None).sum(), [0, 1], [0, 1]),
    "capped exp": (lambda x: np.minimum(np.exp(x), 10), 1000, 0),
    "relu of a log": (lambda x: nn.relu(2 * np.log(x)), 0, 0),
    "max of logs": (lambda x: np.log(x).max(), [0, 2], [0, 0.5]),
    "one of some logs": (lambda x: np.log(x)[1] + np.sqrt(x)[[1]].sum(), [0, 1], [0, 1.5]),
    "sqrt of relu": (lambda x: np.sqrt(nn.relu(x)), -1, 0),
    "cond not taken": (lambda x: ad.cond(x > 0, lambda root: root, lambda root: x, np.sqrt(x)), -1, 1),
    "checkpoint not taken": (lambda x: np.where(x > 0, ad.checkpoint(np.exp)(np.sqrt(x)), 0).sum(), [-1, -2], [0, 0]),
    "loop not taken": (
        lambda x: np.where(x > 0, ad.scan(lambda c, _: (np.sqrt(c), None), x, length=3)[0], 0).sum(),
        [-1, 1],
        [0, 0.125],
    ),
    "last carry unused": (lambda x: ad.scan(lambda c, _: (np.sqrt(c) - 1, c), x, length=2)[1].sum(), 1, 1.5),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES)
def test_gradient(case, mode):
    function, x, expected = CASES[case]
    x = np.array(x, float)
    assert np.isfinite(function(x))
    np.testing.assert_allclose(MODES[mode](function)(x), expected, atol=1e-14)


@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit])
def test_second_derivatives_where_a_cotangent_is_zero(wrap):
    assert wrap(ad.grad(ad.grad(lambda x: np.sin(x) ** 2)))(0.0) == 2
    assert wrap(ad.grad(ad.grad(lambda x: np.where(x > -1, np.exp(x) - 1, 0) ** 2)))(0.0) == 2
    assert wrap(ad.grad(ad.grad(lambda x: np.where(x > 0, np.sqrt(x), x * x))))(-1.0) == 2
    assert wrap(ad.grad(ad.grad(nn.softplus)))(0.0) == 0.25
    np.testing.assert_allclose(wrap(ad.hessian(lambda v: v[0] ** v[1]))(np.array([2.0, 0.0]))[0], [0, 0.5])


def test_a_nan_that_matters_is_not_hidden():
    assert np.isnan(ad.grad(lambda x: 0 * np.sqrt(x))(-1.0))


def with_rule(function, slope):
    custom = ad.custom_vjp(function)
    custom.defvjp(lambda x: (custom(x), x), lambda x, ct: (ct * slope(x),))
    return custom


def test_check_grad_tells_a_kink_from_a_wrong_rule():
    assert not ad.check_grad(with_rule(np.sin, np.cos), np.arange(5.0), order=3).kink
    assert not ad.check_grad(lambda p, n: {"y": np.log(p["x"]) * n}, {"x": np.float32(1e-3)}, 3, order=2).kink
    assert not ad.check_grad(lambda x: x**4, 0.0, order=2).kink
    for kinked in (abs, np.floor, lambda x: nn.relu(x, 7), np.max):
        assert ad.check_grad(kinked, np.zeros(3)).kink_order == 1
    assert ad.check_grad(lambda x: nn.relu(x) ** 2, 0.0, order=2).kink_order == 2
    wrong = [
        with_rule(np.sin, lambda x: 1.001 * np.cos(x)),
        with_rule(np.sin, lambda x: np.nan * x),
        with_rule(abs, np.ones_like),  # right on one side only
    ]
    for function in wrong:
        with pytest.raises(ad.GradientError, match="derivative 1"):
            ad.check_grad(function, np.zeros(1))
    with pytest.raises(ad.GradientError, match="derivative 2"):
        ad.check_grad(with_rule(np.sin, lambda x: ad.stop_gradient(np.cos(x))), 1.0, order=2)
