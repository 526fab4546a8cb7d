"""The update rules, in plain NumPy. Each is elementwise, so it serves a dense shard and a table's rows alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.tensor import Array
from trainer.config import OptimizerConfig
from trainer.optim.schedules import learning_rates

Slots = tuple[Array, ...]


@dataclass(frozen=True)
class Optimizer:
    config: OptimizerConfig

    @property
    def slots(self) -> dict[str, float]:
        """The state kept for each element, and its first value."""
        raise NotImplementedError

    def coefficients(self, steps: np.ndarray, total_steps: int) -> np.ndarray:
        """A row for each step, counted from 0: its learning rate, then whatever else depends on the step alone."""
        steps = np.asarray(steps, np.int64)
        rates = learning_rates(self.config, steps, total_steps)
        return np.stack([rates, *self._derived(steps, rates)], axis=1)

    def update(self, param: Array, grad: Array, slots: Slots, coefficients: Array) -> tuple[Array, Slots]:
        """The parameter and its state after one step."""
        return self._step(param, self._decayed(param, grad), slots, *(x.astype(param.dtype) for x in coefficients))

    def _derived(self, steps: np.ndarray, rates: np.ndarray) -> list[np.ndarray]:
        return []

    def _decayed(self, param: Array, grad: Array) -> Array:
        return grad + self.config.weight_decay * param if self.config.weight_decay else grad

    def _step(self, *args: Any, **kwargs: Any) -> tuple[Array, Slots]:
        raise NotImplementedError


class SGD(Optimizer):
    @property
    def slots(self) -> dict[str, float]:
        return {"velocity": 0.0} if self.config.momentum else {}

    def _step(self, param: Array, grad: Array, slots: Slots, rate: Array) -> tuple[Array, Slots]:
        if not slots:
            return param - rate * grad, ()
        velocity = self.config.momentum * slots[0] + grad
        direction = grad + self.config.momentum * velocity if self.config.nesterov else velocity
        return param - rate * direction, (velocity,)


class Adam(Optimizer):
    """Kingma and Ba, 2015."""

    @property
    def slots(self) -> dict[str, float]:
        return {"mean": 0.0, "square": 0.0}

    @property
    def _betas(self) -> tuple[float, float]:
        assert self.config.betas is not None, "the config is not settled"
        return self.config.betas

    def _derived(self, steps: np.ndarray, rates: np.ndarray) -> list[np.ndarray]:
        first, second = (1 - beta ** (steps + 1) for beta in self._betas)
        return [rates / first, second**-0.5]

    def _step(
        self, param: Array, grad: Array, slots: Slots, rate: Array, corrected_rate: Array, correction: Array
    ) -> tuple[Array, Slots]:
        first, second = self._betas
        mean = first * slots[0] + (1 - first) * grad
        square = second * slots[1] + (1 - second) * grad * grad
        return param - corrected_rate * mean / (np.sqrt(square) * correction + self.config.eps), (mean, square)


class AdamW(Adam):
    """Loshchilov and Hutter, 2019: the decay shrinks the parameter itself and stays out of the moments."""

    def update(self, param: Array, grad: Array, slots: Slots, coefficients: Array) -> tuple[Array, Slots]:
        rate, *corrections = (x.astype(param.dtype) for x in coefficients)
        return self._step(param * (1 - rate * self.config.weight_decay), grad, slots, rate, *corrections)


class Adagrad(Optimizer):
    """Duchi, Hazan and Singer, 2011."""

    @property
    def slots(self) -> dict[str, float]:
        return {"squares": 0.0}

    def _step(self, param: Array, grad: Array, slots: Slots, rate: Array) -> tuple[Array, Slots]:
        squares = slots[0] + grad * grad
        return param - rate * grad / (np.sqrt(squares) + self.config.eps), (squares,)


class RMSprop(Optimizer):
    """Tieleman and Hinton, 2012."""

    @property
    def slots(self) -> dict[str, float]:
        return {"square": 0.0, "velocity": 0.0} if self.config.momentum else {"square": 0.0}

    def _step(self, param: Array, grad: Array, slots: Slots, rate: Array) -> tuple[Array, Slots]:
        assert self.config.alpha is not None, "the config is not settled"
        square = self.config.alpha * slots[0] + (1 - self.config.alpha) * grad * grad
        direction = grad / (np.sqrt(square) + self.config.eps)
        if not self.config.momentum:
            return param - rate * direction, (square,)
        velocity = self.config.momentum * slots[1] + direction
        return param - rate * velocity, (square, velocity)


class Ftrl(Optimizer):
    """FTRL-Proximal of McMahan and others, 2013, with `eps` as their beta.

    `stiffness` is the sum of their sigmas, one over the element's last rate. Keeping it, where the paper recomputes
    it, lets the rate follow a schedule and lets parameters start from something other than 0.
    """

    @property
    def slots(self) -> dict[str, float]:
        return {"linear": 0.0, "squares": 0.0, "stiffness": 0.0}

    def _derived(self, steps: np.ndarray, rates: np.ndarray) -> list[np.ndarray]:
        return [1 / np.maximum(rates, 1e-20)]  # stays finite in float32 however far a schedule falls

    def _step(self, param: Array, grad: Array, slots: Slots, rate: Array, inverse_rate: Array) -> tuple[Array, Slots]:
        squares = slots[1] + grad * grad
        stiffness = (np.sqrt(squares) + self.config.eps) * inverse_rate
        linear = slots[0] + grad - (stiffness - slots[2]) * param
        beyond_l1 = np.clip(linear, -self.config.l1, self.config.l1) - linear
        return beyond_l1 / (stiffness + self.config.l2), (linear, squares, stiffness)
