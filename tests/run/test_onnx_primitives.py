import numpy as np
import onnx
import onnxruntime
import pytest

import autodiff as ad
from autodiff.ops.base import as_tensor
from trainer.errors import InputError
from trainer.export.graph import Translator, written_out
from trainer.export.writer import Writer

W = np.random.default_rng(0).normal(size=(4, 4))
FUNCTIONS = {
    "arithmetic": lambda x: (x - 1) * x[0] / (2 + abs(x)) + np.maximum(x, 0.3) - np.minimum(-x, x[1, 1]),
    "elementary": lambda x: np.exp(x) + np.log(abs(x)) + np.tanh(x) + np.sin(x) * np.cos(x) + abs(x) ** 1.5,
    "near zero": lambda x: np.stack([np.log1p(x * 1e-12), np.expm1(x * 1e-12), ad.nn.softplus(x - 30)]) * 1e12,
    "activations": lambda x: ad.nn.relu(x) + ad.nn.sigmoid(x) + ad.nn.gelu(x) + ad.nn.softmax(x) + ad.nn.elu(x),
    "rounding": lambda x: np.floor(x) + np.ceil(x) + np.rint(x) + np.trunc(x) + np.sign(x) + x % -0.7 + x // 0.3,
    "integers": lambda x: (x * 9).astype(int) // 2 + (x * 9).astype(int) % -3,
    "logic": lambda x: np.where((x > 0) & ~(x >= 1) | (x != x), x, 2) + np.where(x < 0, x < -1, x > 1) + (x > 0).any(0),
    "reductions": lambda x: x.sum(0) + x.max(1, keepdims=True) + x.min() + x.std(),
    "products": lambda x: (
        (x @ W + (W @ x.T).T + x @ x.T @ x) * (x[0] @ x[1]) + np.einsum("ij,ijk->ik", x, W * x[:, None])
    ),
    "shapes": lambda x: np.concatenate(
        [x.T[::-1, 1:].ravel(), W[0], np.pad(x, 1).ravel(), np.broadcast_to(x[0, 0], 2)]
    ),
    "lookups": lambda x: as_tensor(W)[(x[0] > 0).astype(int) - 1][:3] + x[[2, 0, 0]] + x[(x[:, 0] > 0).astype(int) - 1],
    "images": lambda x: ad.nn.max_pool(ad.nn.conv2d(x[..., None], W.reshape(2, 2, 1, 4))),
    "attention": lambda x: ad.nn.attention(x, ad.nn.layer_norm(x), x, causal=True),
    "rare": lambda x: np.cbrt(x) + np.hypot(x, x[0]) + np.logaddexp(x, x[1]),
    "scatter": lambda x: ad.at(x)[(x[0] > 0).astype(int), 1].add(x[1]) + ad.at(x)[1:].set(x[0]),
    "loop": lambda x: ad.scan(lambda h, row: (np.tanh(h @ W + row), h), np.zeros(4), x, reverse=True)[1],
    "branch": lambda x: ad.cond(x[0, 0] > 0, lambda x: np.sqrt(x[0, 0]) * x, lambda x: -x, x),
    "constant": lambda x: W.sum(0),
}


def run(function, rows):
    graph, w = written_out(ad.trace(function, rows[0])), Writer({"x", "y"})
    x = w.input("x", rows.dtype, rows.shape[1:])
    value = Translator(w, {}, {graph.inputs[0]: x}, w.row_count()).translate(graph.outputs[0])
    w.output("y", w.op("Reshape", value, [-1]), graph.outputs[0].dtype)
    model = w.model("test")
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": rows})[0]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-10)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_onnx_runtime_agrees_with_numpy(name, dtype, tolerance):
    rows = np.random.default_rng(1).normal(size=(5, 3, 4)).astype(dtype)
    expected = np.ravel(list(map(ad.trace(FUNCTIONS[name], rows[0]), rows)))
    np.testing.assert_allclose(run(FUNCTIONS[name], rows), expected, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_angles_agree_to_float32(dtype):
    def angles(x):
        return np.stack([np.arctan2(x[0], x[1]), np.arctan(x[0]), np.arcsinh(x[1])])

    rows = np.array([[y, x] for y in (-2, 0, 0.5) for x in (-3, 0, 1)], dtype)
    np.testing.assert_allclose(run(angles, rows), angles(rows.T).T.ravel(), rtol=1e-6)


def test_what_cannot_be_exported_is_named():
    with pytest.raises(InputError, match=r"`left_shift`.*trainer\.load"):
        run(lambda x: x << 1, np.ones((1, 2), int))
