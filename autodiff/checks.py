"""Checks for what users write themselves: derivative rules, and the algebra of their own types."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff import algebra, tree
from autodiff.transforms.differentiate import grad, vjp

STEPS = (1e-6, 1e-4, 1e-8)  # relative to the point: a difference is too rough at one end, and too noisy at the other
NEARBY = 1e-3
Flat = Callable[[np.ndarray], Any]


class GradientError(AssertionError):
    """A derivative differs from finite differences where the function is smooth."""


class GradientCheck(NamedTuple):
    """`kink_order` is the order of the first derivative that jumps at the point, or None where none does."""

    kink_order: int | None

    @property
    def kink(self) -> bool:
        return self.kink_order is not None


def _flattened(function: Callable[..., Any], args: Sequence[Any], rng: np.random.Generator) -> tuple[Flat, np.ndarray]:
    """A random projection of the results, as a function of one vector of all the float arguments; and that vector."""
    leaves, structure = tree.flatten(tuple(args))
    floats = [i for i, leaf in enumerate(leaves) if np.asarray(leaf).dtype.kind == "f"]
    if not floats:
        raise TypeError("check_grad needs an argument of floats")
    ends = np.cumsum([np.size(leaves[i]) for i in floats])
    weights = [rng.uniform(0.5, 1.5, np.shape(y)) for y in tree.flatten(function(*args))[0]]

    def projected(vector: Any) -> Any:
        parts = {i: part.reshape(np.shape(leaves[i])) for i, part in zip(floats, np.split(vector, ends), strict=False)}
        results = function(*structure.unflatten(parts.get(i, leaf) for i, leaf in enumerate(leaves)))
        return sum(np.sum(y * weight) for y, weight in zip(tree.flatten(results)[0], weights, strict=True))

    return projected, np.concatenate([np.ravel(leaves[i]) for i in floats], dtype=np.float64)


def _agrees(f: Flat, x: np.ndarray, direction: np.ndarray, rtol: float) -> tuple[bool, str]:
    """Whether the derivative in `direction` is the slope on both sides of `x`."""
    slope, middle, report = float(np.sum(grad(f)(x) * direction)), f(x), ""
    for step in STEPS:
        sides = [(4 * f(x + h * direction) - f(x + 2 * h * direction) - 3 * middle) / (2 * h) for h in (-step, step)]
        noise = 1e-14 * abs(middle) / step + 1e-10 if step == STEPS[0] else 0
        if all(abs(side - slope) <= rtol * abs(slope) + noise for side in sides) and np.isfinite(slope):
            return True, ""
        report = report or f"the rules give a slope of {slope:.8g}, and finite differences {np.mean(sides):.8g}"
    return False, report


def check_grad(
    function: Callable[..., Any], *args: Any, order: int = 1, rtol: float = 1e-5, seed: int = 0
) -> GradientCheck:
    """Holds the derivatives by all float arguments, up to `order`, against finite differences in float64.

    A wrong rule raises GradientError. A kink does not: there the rules disagree only at the point, not next to it.
    """
    rng = np.random.default_rng(seed)
    f, x = _flattened(function, args, rng)
    scale, kink = np.where(x == 0, 1, np.clip(abs(x), 1e-3, None)), None

    def direction() -> np.ndarray:
        return scale * rng.uniform(0.5, 1, x.shape) * rng.choice([-1, 1], x.shape)

    with np.errstate(all="ignore"):
        for n in range(1, order + 1):
            if not all(_agrees(f, x, direction(), rtol)[0] for _ in range(2)):
                moves = [NEARBY * direction() for _ in range(3)]
                for point in [x + sign * move for move in moves for sign in (1, -1)] + [x + abs(moves[0])]:
                    attempts = (_agrees(f, point + 1e-5 * i * direction(), direction(), rtol) for i in range(3))
                    if (
                        np.isfinite(f(point))
                        and len(failed := list(itertools.takewhile(lambda a: not a[0], attempts))) == 3
                    ):
                        raise GradientError(f"derivative {n} is wrong: {failed[0][1]}")
                if not np.isfinite(f(x)):
                    raise GradientError("the function is not finite at this point")
                kink = kink or n
            f = _slope(f, direction())
    return GradientCheck(kink)


def _slope(f: Flat, direction: np.ndarray) -> Flat:
    return lambda x: np.sum(grad(f)(x) * direction)


def _close(x: Any, y: Any) -> bool:
    (mine, structure), (theirs, other) = tree.flatten(x), tree.flatten(y)
    pairs = [(np.asarray(a), np.asarray(b)) for a, b in zip(mine, theirs, strict=False)]
    return structure == other and all(
        a.shape == b.shape and (np.all(a == b) if a.dtype == object else np.allclose(a, b)) for a, b in pairs
    )


def check_laws(*samples: Any, equal: Callable[[Any, Any], bool] = _close) -> None:
    """Checks on some values of one type that `zero`, `add` and `one` are what backpropagation takes them for."""

    def require(law: str, left: Any, right: Any) -> None:
        if not equal(left, right):
            raise AssertionError(f"{law}: {left!r} is not {right!r}")

    add = algebra.add
    for x in samples:
        require("zero must be the identity of add", add(x, algebra.zero(x)), x)
        require("zero must be the identity of add", add(algebra.zero(x), x), x)
        one = algebra.one(x)
        require("one must be the gradient of the identity, at any value", algebra.one(add(x, x)), one)
        if equal(one, algebra.zero(x)):
            raise AssertionError(f"one must be the gradient of the identity, not zero: {one!r}")
        if all(type(leaf) in algebra.LEAF_TYPES or np.asarray(leaf).dtype.kind == "f" for leaf in tree.flatten(x)[0]):
            require("one must be the gradient of the identity", vjp(lambda same: same, x)[1](one)[0], one)
    for x, y in itertools.combinations(samples, 2):
        require("add must commute", add(x, y), add(y, x))
    for x, y, z in itertools.product(samples, repeat=3):
        require("add must associate", add(add(x, y), z), add(x, add(y, z)))
