"""JAX in one process: a whole step, from gathering rows to the update, is one compiled function on donated buffers."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.training.job import Arrays, Job
from benchmarks.training.peers import initial, loop
from benchmarks.training.workloads import Workload

SCANNED_STEPS = 32
ADAGRAD_EPS = 1e-10  # the constants here and in `_adam` are torch.optim's defaults

Layers = list[tuple[Array, Array]]


class Table(NamedTuple):
    values: Array
    squares: Array  # Adagrad's sums
    slots: Array  # scratch space for merging the gradients of repeated rows


class State(NamedTuple):
    step: Array
    layers: Layers
    moments: Any  # for each array of `layers`, a tuple of its optimizer's arrays
    table: Table | None


def _sgd(gradient: Array, step: Array) -> tuple[Array, ...]:
    return (gradient,)


def _adam(gradient: Array, step: Array, mean: Array, square: Array) -> tuple[Array, ...]:
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square + 0.001 * gradient**2
    # The bias corrections are folded into scalars, which leaves one division for each element.
    root = jnp.sqrt(1 - 0.999**step)
    return root / (1 - 0.9**step) * mean / (jnp.sqrt(square) + 1e-8 * root), mean, square


def _adagrad(gradient: Array, step: Array, squares: Array) -> tuple[Array, ...]:
    squares = squares + gradient**2
    return gradient / (jnp.sqrt(squares) + ADAGRAD_EPS), squares


# A rule returns the direction of descent and its new moments; beside it stands how many moments it keeps.
OPTIMIZERS: dict[str, tuple[Any, int]] = {"sgd": (_sgd, 0), "adam": (_adam, 2), "adagrad": (_adagrad, 1)}


def _sparse_adagrad(table: Table, ids: Array, gradient: Array, lr: float) -> Table:
    """Touches only the batch's rows. Each row elects one of its mentions to hold their sum, which needs no sort."""
    slots = table.slots.at[ids].set(jnp.arange(len(ids)))
    merged = jax.ops.segment_sum(gradient, slots[ids], len(ids))
    squares = table.squares.at[ids].add(merged**2)
    values = table.values.at[ids].add(-lr * merged / (jnp.sqrt(squares[ids]) + ADAGRAD_EPS))
    return Table(values, squares, slots)


def _loss(layers: Layers, embedded: Array | None, x: Array, target: Array) -> Array:
    if embedded is not None:
        x = jnp.concatenate([x, embedded.reshape(len(x), -1)], axis=1)
    *hidden, (last_weight, last_bias) = layers
    for weight, bias in hidden:
        x = jax.nn.relu(x @ weight + bias)
    logits = x @ last_weight + last_bias
    if logits.shape[1] == 1:
        return jnp.mean(jax.nn.softplus(logits[:, 0]) - target * logits[:, 0])
    return -jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(target, logits.shape[1])) / len(x)


def _gather(state: State, data: Arrays, indices: Array) -> tuple[Array, tuple[Any, ...]]:
    """The batch's rows of the table, and the arguments of `_loss`."""
    numbers, ids, target = (jnp.take(column, indices, axis=0, mode="clip") for column in data)
    ids = ids.reshape(-1)
    return ids, (state.layers, state.table.values[ids] if state.table else None, numbers, target)


def _step(workload: Workload, data: Arrays, state: State, indices: Array) -> State:
    ids, arguments = _gather(state, data, indices)
    gradients, embedded_gradient = jax.grad(_loss, argnums=(0, 1))(*arguments)
    step = state.step + 1
    rule, _ = OPTIMIZERS[workload.optimizer]
    results = jax.tree.map(lambda gradient, moments: rule(gradient, step, *moments), gradients, state.moments)
    layers = jax.tree.map(lambda value, result: value - workload.lr * result[0], state.layers, results)
    moments = jax.tree.map(lambda _, result: result[1:], state.layers, results)
    table = _sparse_adagrad(state.table, ids, embedded_gradient, workload.lr) if state.table else None
    return State(step, layers, moments, table)


def _steps(workload: Workload, data: Arrays, state: State, indices: Array) -> State:
    batches = indices.reshape(-1, workload.batch)
    return jax.lax.scan(lambda state, batch: (_step(workload, data, state, batch), None), state, batches)[0]


def _initial_state(workload: Workload) -> State:
    layers = jax.tree.map(jnp.array, initial.layers(workload))
    _, count = OPTIMIZERS[workload.optimizer]
    moments = jax.tree.map(lambda value: tuple(jnp.zeros_like(value) for _ in range(count)), layers)
    table = None
    if workload.hashed:
        values = jnp.array(initial.table(workload))
        table = Table(values, jnp.zeros_like(values), jnp.zeros(len(values), jnp.int32))
    return State(jnp.zeros((), jnp.int32), layers, moments, table)


class JaxLearner(loop.Learner):
    def __init__(self, job: Job, steps_per_call: int) -> None:
        jax.config.update("jax_platforms", "cpu")
        self.steps_per_call = steps_per_call
        self.data = jax.device_put(Arrays.load(job.data))
        self.rows = len(self.data.target)
        self.state = _initial_state(job.workload)
        self.advance = jax.jit(partial(_step if steps_per_call == 1 else _steps, job.workload), donate_argnums=1)
        self.evaluate = jax.jit(lambda *arguments: _loss(*_gather(*arguments)[1]))

    def train(self, indices: np.ndarray) -> None:
        self.state = self.advance(self.data, self.state, indices)

    def loss(self, indices: np.ndarray) -> float:
        return float(self.evaluate(self.state, self.data, indices))

    def seconds_since(self, start: float) -> float:
        jax.block_until_ready(self.state)
        return super().seconds_since(start)


def run(job: Job) -> None:
    loop.run(job, JaxLearner(job, 1))


def run_scanned(job: Job) -> None:
    loop.run(job, JaxLearner(job, SCANNED_STEPS))
