import numpy as np
import pytest

import autodiff as ad
from autodiff.native import Program
from autodiff.native.rectified import is_rectified

relu = ad.nn.relu


def products(a, at, b, bt):
    return relu(a) @ b, relu(at).T @ b, relu(a) @ bt.T, a @ relu(b), at.T @ relu(bt).T


compiled = ad.jit(products)


def operands(m, k, n, dtype):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in [(m, k), (k, m), (k, n), (n, k)]]


@pytest.mark.parametrize("m, k, n, dtype", [(67, 33, 131, np.float32), (530, 70, 65, np.float64)])
def test_products_of_any_layout_equal_numpy(each_width, m, k, n, dtype):
    arrays = operands(m, k, n, dtype)
    program = Program(ad.trace(products, *arrays))
    assert "cttz" in program.library.source
    for got, expected in zip(program(*arrays), products(*arrays), strict=True):
        np.testing.assert_allclose(got, expected, atol=500 * np.finfo(dtype).eps)


@pytest.mark.parametrize("number", [np.inf, np.nan])
@pytest.mark.parametrize("spoiled", range(4))
def test_what_is_not_finite_spreads_as_in_numpy(spoiled, number):
    arrays = operands(70, 40, 70, np.float32)
    arrays[spoiled][35, 3] = number
    with np.errstate(invalid="ignore"):
        for got, expected in zip(compiled(*arrays), products(*arrays), strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-4)


def test_only_what_a_rectifier_leaves_is_taken_for_it():
    def results(x, y):
        active = np.maximum(x, 0)
        return active.T, active * y, np.where(active > 0, y, 0), active + y, np.maximum(x, 1), np.where(x > 0, y, 0)

    outputs = ad.trace(results, np.ones((2, 3)), np.ones((2, 3))).outputs
    assert list(map(is_rectified, outputs)) == [True] * 3 + [False] * 3
