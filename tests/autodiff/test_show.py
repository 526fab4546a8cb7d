"""Explanations, pictures and the systolic grid."""

from xml.etree import ElementTree

import numpy as np
import pytest

import autodiff as ad
from autodiff.show.picture import GREEN, RED


def texts(svg, colour=None):
    found = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return [text.text for text in found if colour in (None, text.get("fill"))]


def test_add_distributes_max_routes_and_multiply_switches(tmp_path):
    def f(x, y, p, q):
        shared = (x * y) * np.maximum(p, q)
        return (shared + 1) + (shared + 3)

    explanation = ad.explain(f, 3, -4, 2, -1)
    assert [explanation[name].gradient for name in "xypq"] == [-16, 12, -24, 0]
    assert explanation["v3"][1:] == ("multiply(v1, v2)", -24, 2)
    assert "maximum(p, q)" in str(explanation)
    svg = explanation.draw(tmp_path / "f.svg")
    assert svg == (tmp_path / "f.svg").read_text() == explanation._repr_svg_()
    assert sorted(map(int, texts(svg, GREEN))) == [-44, -24, -23, -21, -12, -4, -1, 2, 2, 3]
    assert sorted(map(int, texts(svg, RED))) == [-24, -24, -16, 0, 1, 1, 1, 2, 4, 12]


@pytest.mark.parametrize("name", ["<script>&amp;", 'a"b\\N', "größe"])
def test_names_stay_text(name):
    def f(row):
        return ad.scan(lambda c, x: (c * x, None), row[name], np.ones(2))[0][row["i"]]

    row = {name: np.ones(9), "i": 1}
    for svg in (ad.trace(f, row).draw(), ad.explain(f, row).draw()):
        assert f"row.{name}" in texts(svg)


def test_a_huge_graph_is_refused():
    with pytest.raises(ValueError, match="too large"):
        ad.trace(lambda x: sum(x), np.ones(1000)).draw()


@pytest.mark.parametrize(("depth", "count"), [(1, 1), (3, 2), (4, 70)])
def test_systolic_gives_the_gradients_of_grad(depth, count):
    rng = np.random.default_rng(0)
    layers = [lambda table, i: table[i]] + [lambda p, x: np.tanh(p["w"] @ x)] * (depth - 1)
    params = [rng.normal(size=(5, 3))] + [{"w": rng.normal(size=(3, 3))} for _ in range(depth - 1)]
    inputs, targets = rng.integers(5, size=count), rng.integers(3, size=count)

    def loss(params, x, target):
        for layer, own in zip(layers, params, strict=True):
            x = layer(own, x)
        return ad.nn.cross_entropy(x, target)

    run = ad.systolic(layers, params, inputs, ad.nn.cross_entropy, targets)
    expected = ad.value_and_grad(lambda p: ad.vmap(loss, (None, 0, 0))(p, inputs, targets).sum())(params)
    for a, b in zip(ad.tree.flatten((run.value, run.gradients))[0], ad.tree.flatten(expected)[0], strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12)
    assert all(abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1 for a, b in run.links)
    assert run.cycles == count + 2 * depth
    assert run.utilisation == pytest.approx(count / run.cycles)
    assert f"cycle {run.cycles}" in texts(run.draw())
