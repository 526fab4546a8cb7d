"""Traced code gives NumPy's result, or fails at the user's line and says what to write."""

import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autodiff as ad

X = np.array([1.0, 2.0, 3.0])


def assigns(x):
    x[0] = 1


def fills(x):
    np.zeros(3)[0] = x[0]


def accumulates(x):
    total = np.zeros(3)
    total += x


def aliases(x):
    y = x
    y += 1
    return x.sum()


def changes_a_view(x):
    part = x[:2]
    part *= 2
    return x


@pytest.mark.parametrize("run", [ad.trace, ad.vjp, lambda f, x: ad.vmap(f)(x[None])])
@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: np.array([x[0], x[1]]), "ad.array"),
        (lambda x: np.asarray(x), "use it as it is"),
        (lambda x: math.exp(x[0]), "NumPy's functions"),
        (lambda x: x[0].item(), "has_aux"),
        (lambda x: np.exp(x, out=np.empty(3)), "out="),
        (lambda x: np.fft.fft(x), "custom_vjp"),
        (lambda x: np.add.at(x, 0, 1), "ad.at"),
        (lambda x: np.max(x, initial=0), "np.max cannot be traced with these arguments"),
        (lambda x: x * 1j, "real numbers"),
        (lambda x: x.astype(complex), "real numbers"),
        (lambda x: x.sort(), "np.sort"),
        (assigns, "ad.at"),
        (fills, "ad.at"),
        (accumulates, r"a = a \+ b"),
        (aliases, "another name"),
    ],
)
def test_what_cannot_be_traced(run, function, advice):
    with pytest.raises(ad.TraceError, match=advice) as caught:
        run(function, X)
    assert ad.user_line(caught.value).startswith(__file__)
    assert caught.value.__notes__ == [f"at {ad.user_line(caught.value)}"]


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: x if x[0] > 0 else -x, "ad.cond"),
        (lambda x: x[x > 0], "np.where"),
        (lambda x: X[x.argmax()], r"ad.at\(array\)"),
        (lambda x: range(x.argmax()), "ad.scan"),
        (changes_a_view, "another name"),
    ],
)
def test_what_needs_known_values(function, advice):
    with pytest.raises(ad.TraceError, match=advice):
        ad.jit(function)(X)


def test_shape_errors_name_the_line():
    with pytest.raises(ValueError, match="cannot multiply") as caught:
        ad.trace(lambda x: x @ np.ones((2, 2)), X)
    assert "x @ np.ones((2, 2))" in ad.user_line(caught.value)


def test_augmented_assignment():
    def f(x):
        total, y = 0, x.copy()
        y *= np.ones(3) * 2
        for element in y:
            total += element * x
        return total.sum(), y

    x = X.astype(np.float32)
    assert_array_equal(ad.jit(f)(x)[1], f(x)[1], strict=True)
    assert_array_equal(ad.grad(f, has_aux=True)(x)[0], [24, 24, 24])


@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit])
def test_python_numbers_stay_weak(wrap):
    x = X.astype(np.float32)

    def f(x, rate, n):
        return np.where(n > 0, x * (1 - rate) ** n + -n, rate).sum()

    wrapped = wrap(ad.value_and_grad(f, (0, 1)))
    value, (by_x, by_rate) = wrapped(x, 0.5, 2)
    assert (value.dtype, by_x.dtype, by_rate) == (np.float32, np.float32, -6)
    assert wrapped(x, np.float64(0.5), 2)[0].dtype == np.float64


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_constant_keeps_the_value_that_it_had(size):
    buffer = np.zeros(size)

    def f(x):
        total = 0
        for i in range(3):
            buffer[:] = i
            total = total + (x * buffer).mean()
        return total

    assert ad.jit(ad.grad(f))(1.0) == pytest.approx(3)
    graph, (_, pullback) = ad.trace(f, 1.0), ad.vjp(f, 1.0)
    buffer[:] = 9
    assert graph(1.0) == pullback(1.0)[0] == pytest.approx(3)
    if size == 3:
        assert ad.grad(f)(1.0) == pytest.approx(3)
    else:
        with pytest.raises(ValueError, match="write to a copy"):
            ad.grad(f)(1.0)
    assert buffer.flags.writeable


def test_a_graph_made_under_grad_copies_what_grad_borrows():
    data, kept = np.ones(100_000), []
    ad.grad(lambda x: (kept.append(((x * data).sum(), ad.trace(lambda y: y * data, 1.0))), x)[1])(1.0)
    data[:] = 2
    assert kept[0][1](1.0)[0] == 1


@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit])
def test_results_are_the_callers_own(wrap):
    a, b = wrap(ad.grad(lambda x, y: np.sin(x + y).sum(), (0, 1)))(X, X)
    a += 1
    assert not np.shares_memory(a, b)


def test_one_array_may_be_two_arguments():
    by_x, by_y = ad.grad(lambda x, y: (x * y).sum(), (0, 1))(X, X)
    by_x += 1
    assert_array_equal((by_x, by_y), (X + 1, X))


def test_integers_have_no_silent_zero_gradient():
    assert ad.grad(lambda x: x * x)(3) == 6
    with pytest.raises(TypeError, match="by n of type int64"):
        ad.grad(lambda p: p["x"] * p["n"])({"x": 1.0, "n": 2})
    assert ad.grad(lambda p: p["x"] * p["n"], allow_int=True)({"x": 1.0, "n": 2}) == {"x": 2, "n": 0}
    with pytest.raises(TypeError, match="one float"):
        ad.grad(np.sin)(X)


def test_at_is_assignment():
    for key, values in [(1, 5.0), (slice(1, None), X[:2]), ([0, 0, 2], X), (X > 1, 0.0)]:
        assigned, added = X.copy(), X.copy()
        assigned[key] = values
        np.add.at(added, key, values)
        assert_array_equal(ad.at(X)[key].set(values), assigned)
        assert_array_equal(ad.jit(lambda x: x.at[key].add(values))(X), added)  # noqa: B023


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_pythons_copies_keep_the_gradient(duplicate):
    assert_array_equal(ad.grad(lambda x: (duplicate(x) ** 2).sum())(X), 2 * X)
    assert_array_equal(duplicate(ad.trace(np.square, X))(X), X * X)


@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit])
def test_cross_entropy_takes_indices_or_probabilities_and_nothing_else(wrap):
    loss, logits = wrap(ad.nn.cross_entropy), np.array([0, -np.inf, np.log(3)])
    for label in (2, np.uint8(2), np.array([0, 0, 1]), np.array([0, 0, 1.0])):
        assert loss(logits, label) == pytest.approx(-np.log(0.75))
    with pytest.raises(IndexError, match="index 3"):
        loss(logits, 3)
    for label in (1.5, np.array([0, 1])):
        with pytest.raises(ValueError, match="integer labels"):
            loss(logits, label)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="rate of dropout"):
        ad.nn.dropout(X, 1.5, 0)
    with pytest.raises(ValueError, match="padding"):
        ad.nn.max_pool(np.ones((4, 4, 1)), padding=1)
    with pytest.raises(TypeError, match="tuples"):
        ad.jvp(np.sin, X[:1], X[:1])
