"""Users' own containers and leaf types."""

import dataclasses
import tracemalloc
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autodiff as ad


class Point(NamedTuple):
    x: Any
    y: Any


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: Any
    name: str = "dense"
    activation: Callable = np.square
    repeats: int = dataclasses.field(default=2, metadata={"static": True})


class Box:
    def __init__(self, item, label):
        self.item, self.label = item, label


ad.register(Box, flatten=lambda box: ({"item": box.item}, box.label), unflatten=lambda label, c: Box(c["item"], label))


@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit])
def test_a_gradient_has_its_arguments_type(wrap):
    def f(nest):
        layer, box = nest["layers"][0], nest["box"]
        return sum(layer.activation(layer.weight).sum() for _ in range(layer.repeats)) + box.item.x * box.item.x

    nest = {"layers": [Layer(np.ones(2, np.float32))], "box": Box(Point(3.0, (1.0,)), "b"), "nothing": None}
    gradient = wrap(ad.grad(f))(nest)
    assert_array_equal(gradient["layers"][0].weight, np.float32([4, 4]), strict=True)
    assert (gradient["layers"][0].name, gradient["box"].label, gradient["box"].item) == ("dense", "b", Point(6, (0,)))
    assert [name for name, _ in ad.tree.named_leaves(gradient)] == ["box.item.x", "box.item.y.0", "layers.0.weight"]


def test_zero_add_and_one_need_nothing_declared():
    assert ad.add(Point(1, [2.5]), ad.one(Point(7, [7.0]))) == Point(2, [3.5])
    assert ad.zero({"a": Fraction(1, 2), "b": Layer(3.0)}) == {"a": 0, "b": Layer(0.0)}
    for make in (float, int, np.float32, lambda v: np.full(2, v), lambda v: {"a": (Layer(v), Box(Point(v, v), "b"))}):
        ad.check_laws(make(1.0), make(2.0), make(-5.0))


@dataclasses.dataclass
class Exact:
    number: Fraction

    @ad.custom_vjp
    def __mul__(self, other):
        return Exact(self.number * other.number)

    __mul__.defvjp(lambda a, b: (a * b, (a, b)), lambda saved, ct: (ct * saved[1], ct * saved[0]))


ad.register(
    Exact,
    zero=lambda x: Exact(Fraction(0)),
    add=lambda x, y: Exact(x.number + y.number),
    one=lambda x: Exact(Fraction(1)),
)


def test_backprop_uses_a_leaf_types_own_algebra():
    third = Exact(Fraction(1, 3))
    value, gradients = ad.value_and_grad(lambda x, unused: x * x * x * third, (0, 1))(third, third)
    assert (value, gradients) == (Exact(Fraction(1, 81)), (Exact(Fraction(1, 9)), Exact(Fraction(0))))
    ad.check_laws(third, Exact(Fraction(2)))
    with pytest.raises(ad.TraceError, match="would lose the gradient"):
        ad.grad(lambda x: x.number)(third)
    with pytest.raises(ad.TraceError, match="leaf type"):
        ad.jit(lambda x: x)(third)


@pytest.mark.parametrize(
    ("law", "zero", "add", "one"),
    [
        ("identity of add", 1, lambda x, y: x + y, lambda x: 1),
        ("commute", 0, lambda x, y: x or y, lambda x: 1),
        ("associate", 0, lambda x, y: x + y + x * x * y * y, lambda x: 1),
        ("gradient of the identity", 0, lambda x, y: x + y, lambda x: x),
        ("gradient of the identity", 0, lambda x, y: x + y, lambda x: 0),
    ],
)
def test_check_laws_bites(law, zero, add, one):
    cls = dataclasses.make_dataclass("Broken", ["n"])
    ad.register(cls, zero=lambda x: cls(zero), add=lambda x, y: cls(add(x.n, y.n)), one=lambda x: cls(one(x.n)))
    with pytest.raises(AssertionError, match=law):
        ad.check_laws(cls(1), cls(2), cls(3))


def test_row_sparse_gradients_cost_only_their_rows():
    def loss(table):
        return (table[[0, 0, -1]] ** 2).sum() + table[0].sum() + table[[]].sum()

    dense = np.arange(4e6).reshape(-1, 4)
    table = ad.RowSparse.from_dense(dense)
    tracemalloc.start()
    gradient = ad.grad(loss)(table)
    assert tracemalloc.get_traced_memory()[1] < dense.nbytes / 100
    tracemalloc.stop()
    assert list(gradient.rows) == [0, len(dense) - 1]
    assert_array_equal(gradient.to_dense(), ad.grad(loss)(dense))
    assert not ad.grad(lambda table: 1.0)(table).rows.size
    ad.check_laws(*(ad.RowSparse.from_rows(rows, np.ones((2, 3)), 5) for rows in ([0, 0], [4, 1], [1, 2])))
