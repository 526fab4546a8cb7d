import math
import pickle

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer, SGDOptimizer

from autodiff.native import jit
from trainer import optim
from trainer.config import OptimizerConfig
from trainer.defaults import settle_optimizer

START = np.array([0.5, -1.0, 0.0, 2.0, 0.01])
GRADS = np.random.default_rng(0).normal(size=(30, 5)) * [1, 10, 0.1, 0, 1e-3]
CASES = [
    {"type": "sgd"},
    {"type": "sgd", "momentum": 0.9, "weight_decay": 0.1},
    {"type": "sgd", "momentum": 0.8, "nesterov": True},
    {"type": "adam"},
    {"type": "adam", "betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.1},
    {"type": "adamw", "weight_decay": 0.1},
    {"type": "adagrad"},
    {"type": "adagrad", "weight_decay": 0.1},
    {"type": "rmsprop"},
    {"type": "rmsprop", "momentum": 0.9, "alpha": 0.9, "weight_decay": 0.1},
]


def build(**keys):
    return optim.build(settle_optimizer(OptimizerConfig(**{"lr": 0.1, "schedule": "constant"} | keys)))


def trajectory(optimizer, start=START, wrap=lambda update: update):
    update, param, found = wrap(optimizer.update), start, []
    slots = tuple(np.full_like(start, fill) for fill in optimizer.slots.values())
    for grad, row in zip(GRADS.astype(start.dtype), optimizer.coefficients(np.arange(30), 30), strict=True):
        param, slots = update(param, grad, slots, row)
        found.append(param)
    return np.array(found)


def by_the_book(w, grads, type, momentum=0, nesterov=False, weight_decay=0, betas=(0.9, 0.999), eps=None, alpha=0.99):
    """One number at a time, as torch.optim's documentation states each rule."""
    lr, eps, m, v = 0.1, eps or (1e-10 if type == "adagrad" else 1e-8), 0, 0
    for t, g in enumerate(grads, 1):
        if type == "adamw":
            w -= lr * weight_decay * w
        else:
            g += weight_decay * w
        if type == "sgd":
            m = g if t == 1 else momentum * m + g
            w -= lr * (g + momentum * m if nesterov else m)
        elif type == "adagrad":
            v += g**2
            w -= lr * g / (math.sqrt(v) + eps)
        elif type == "rmsprop":
            v = alpha * v + (1 - alpha) * g**2
            m = momentum * m + g / (math.sqrt(v) + eps)
            w -= lr * m
        else:
            m, v = betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g**2
            w -= lr * (m / (1 - betas[0] ** t)) / (math.sqrt(v / (1 - betas[1] ** t)) + eps)
        yield w


@pytest.mark.parametrize("keys", CASES, ids=str)
def test_each_step_follows_the_published_rule(keys):
    expected = [list(by_the_book(w, grads, **keys)) for w, grads in zip(START, GRADS.T, strict=True)]
    np.testing.assert_allclose(trajectory(build(**keys)), np.transpose(expected), rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("keys", CASES, ids=str)
def test_each_step_matches_torch(keys):
    torch = pytest.importorskip("torch")
    kind = {name.lower(): getattr(torch.optim, name) for name in torch.optim.__all__}[keys["type"]]
    param = torch.tensor(START, requires_grad=True)
    theirs = kind([param], lr=0.1, **{key: value for key, value in keys.items() if key != "type"})
    for grad, ours in zip(GRADS, trajectory(build(**keys)), strict=True):
        param.grad = torch.tensor(grad)
        theirs.step()
        np.testing.assert_allclose(ours, param.detach(), rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize(
    ("keys", "theirs"),
    [
        ({"type": "adam", "eps": 1e-30}, lambda p: AdamOptimizer(p, 0.1, epsilon=1e-30)),
        ({"type": "sgd", "momentum": 0.9}, lambda p: SGDOptimizer(p, 0.1, momentum=0.9, nesterov=False)),
        ({"type": "sgd", "momentum": 0.9, "nesterov": True}, lambda p: SGDOptimizer(p, 0.1, momentum=0.9)),
    ],
)
def test_each_step_matches_scikit_learn(keys, theirs):
    params = [START.copy()]
    reference = theirs(params)
    for grad, ours in zip(GRADS, trajectory(build(**keys)), strict=True):
        reference.update_params(params, [grad])
        np.testing.assert_allclose(ours, params[0], rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.5, 0.3)])
def test_ftrl_follows_algorithm_1_of_its_paper(l1, l2):
    alpha, beta = 0.1, 1.0
    w, z, n = np.zeros((3, 5))
    for g, ours in zip(GRADS, trajectory(build(type="ftrl", eps=beta, l1=l1, l2=l2), np.zeros(5)), strict=True):
        z = z + g - (np.sqrt(n + g**2) - np.sqrt(n)) / alpha * w
        n = n + g**2
        w = np.where(abs(z) <= l1, 0, -(z - np.sign(z) * l1) / ((beta + np.sqrt(n)) / alpha + l2))
        np.testing.assert_allclose(ours, w, rtol=1e-10)  # its zeros are exact


def test_ftrl_without_penalties_is_adagrad_from_any_start_on_any_schedule():
    keys = {"eps": 0.1, "schedule": "cosine", "warmup_steps": 3}
    np.testing.assert_allclose(trajectory(build(type="ftrl", **keys)), trajectory(build(type="adagrad", **keys)))


@pytest.mark.parametrize("kind", optim.RULES)
def test_rules_compile_and_keep_the_precision(kind):
    optimizer, start = pickle.loads(pickle.dumps(build(type=kind, weight_decay=0.1))), START.astype(np.float32)
    compiled = trajectory(optimizer, start, jit)
    assert compiled.dtype == np.float32
    np.testing.assert_allclose(compiled, trajectory(optimizer), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("keys", "factors"),
    [
        ({"schedule": "constant", "warmup_steps": 4}, [0.25, 0.5, 0.75, 1, 1, 1]),
        ({"schedule": "linear", "warmup_steps": 2}, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ({"schedule": "cosine"}, (1 + np.cos(np.pi * np.arange(6) / 6)) / 2),
        ({"schedule": "cosine", "warmup_steps": 10}, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]),
        ({"schedule": "step"}, [1, 1, 0.1, 0.1, 0.01, 0.01]),
        ({"schedule": "step", "decay_every_steps": 4, "decay_factor": 0.5}, [1, 1, 1, 1, 0.5, 0.5]),
    ],
)
def test_schedules(keys, factors):
    np.testing.assert_allclose(build(**keys).coefficients(np.arange(6), 6)[:, 0], 0.1 * np.array(factors))


@pytest.mark.parametrize("keys", [{"momentum": 0.9}, {"type": "sgd", "l1": 1}, {"type": "sgd", "nesterov": True}])
def test_a_setting_that_would_do_nothing_is_refused(keys):
    with pytest.raises(ValidationError, match=list(keys)[-1]):
        OptimizerConfig(**keys)
