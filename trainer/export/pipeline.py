"""The whole way from raw columns to predictions: encoder, model, and outputs in the user's terms."""

import dataclasses

import numpy as np
import onnx

from autodiff import Tensor
from trainer.data import Encoder
from trainer.export.columns import Columns
from trainer.export.elementwise import sigmoid
from trainer.export.graph import Translator, written_out
from trainer.export.writer import Value, Writer
from trainer.models import Model
from trainer.run import Predictor


def pipeline(predictor: Predictor) -> onnx.ModelProto:
    model, encoder = predictor.model, predictor.encoder
    outputs = encoder.outputs(np.zeros((1, encoder.schema.outputs))).column_names
    inputs = [f"input_{name}" if name in outputs or not name else name for name in encoder.inputs]  # one namespace
    w = Writer({*inputs, *outputs})
    columns = Columns(w, encoder.dialect.missing)
    for column, name in zip(encoder.columns, inputs, strict=True):
        columns.add(column, name)
    fixed = dict(zip(model.score.inputs, predictor.parameters.values(), strict=False))
    graph = written_out(dataclasses.replace(model.score, outputs=model.score.outputs[:1]))  # without the loss
    raw = Translator(w, fixed, _sample(w, model, encoder, columns), w.row_count()).translate(graph.outputs[0])
    for name, (value, dtype) in zip(outputs, _outputs(w, encoder, w.cast(raw, np.float64)), strict=True):
        w.output(name, value, dtype)
    return w.model("shardgrad")


def _sample(w: Writer, model: Model, encoder: Encoder, columns: Columns) -> dict[Tensor, Value]:
    schema, sample, values = encoder.schema, model.sample, {}
    if schema.numbers:
        values[sample.numbers] = w.op("Concat", *(columns.numbers[name] for name in schema.numbers), axis=1)
    if schema.categories:
        indices = (w.reshape(columns.categories[name], (1,)) for name in schema.categories)
        values[sample.categories] = w.op("Concat", *indices, axis=1)
    for bag, name in zip(sample.bags, schema.bags, strict=True):
        values[bag.indices], values[bag.weights] = columns.bags[name]
    return {node: w.cast(value, node.dtype) for node, value in values.items()}


def _outputs(w: Writer, encoder: Encoder, raw: Value) -> list[tuple[Value, np.dtype]]:
    """In the order of `Encoder.outputs`."""
    number, first = np.dtype(np.float64), w.op("Gather", raw, 0, axis=1)
    if encoder.schema.task == "regression":
        return [(w.op("Add", w.op("Mul", first, float(encoder.target_scale)), float(encoder.target_shift)), number)]
    if encoder.schema.task == "binary":
        chosen, probabilities = w.cast(w.op("Greater", first, 0.0), np.int64), [sigmoid(w, number, first)]
        certain = np.array([[-1.0], [1.0]])
    else:
        chosen, shares = w.op("ArgMax", raw, axis=1, keepdims=0), w.op("Softmax", raw)
        probabilities = [w.op("Gather", shares, i, axis=1) for i in range(len(encoder.classes))]
        certain = np.eye(len(encoder.classes))
    labels = encoder.outputs(certain)["prediction"].to_numpy()  # typed as `predict` types them
    return [(w.op("Gather", labels, chosen), labels.dtype), *((value, number) for value in probabilities)]
