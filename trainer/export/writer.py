"""An ONNX graph, written one operation at a time."""

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSETS = {"": 20, "ai.onnx.ml": 4, "com.microsoft": 1}
DOMAINS = {"LabelEncoder": "ai.onnx.ml", "MurmurHash3": "com.microsoft", "Tokenizer": "com.microsoft"}
IR_VERSION = 9
ROWS = "rows"  # the name of every input's and output's first axis

Value = str  # the name of a value in the graph


def onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object if np.dtype(dtype).kind == "U" else dtype))


class Writer:
    def __init__(self, reserved: set[str]) -> None:
        """`reserved` are the names of inputs and outputs, which no other value gets."""
        self._names = (name for i in itertools.count() if (name := f"v{i}") not in reserved)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Any, shape: tuple[int | str, ...] = ()) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, onnx_type(dtype), [ROWS, *shape]))
        return name

    def output(self, name: str, value: Value, dtype: Any) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, onnx_type(dtype), [ROWS]))

    def constant(self, array: Any, dtype: Any = None) -> Value:
        self._constants.append(tensor(np.asarray(array, dtype), next(self._names)))
        return self._constants[-1].name

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Value:
        """Adds an operation. An operand that is not a Value becomes a constant."""
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, results: int, *operands: Any, **attributes: Any) -> list[Value]:
        inputs = [x if type(x) is str else self.constant(x) for x in operands]
        outputs = [next(self._names) for _ in range(results)]
        self._nodes.append(helper.make_node(kind, inputs, outputs, domain=DOMAINS.get(kind, ""), **attributes))
        return outputs

    def cast(self, value: Value, dtype: Any) -> Value:
        return self.op("Cast", value, to=onnx_type(dtype))

    def reshape(self, value: Value, shape: tuple[int, ...]) -> Value:
        """Gives each row the `shape`."""
        return self.op("Reshape", value, [0, *shape])

    def row_count(self) -> Value:
        """The number of rows, as a shape of one axis."""
        return self.op("Shape", self._inputs[0].name, end=1)

    def model(self, name: str) -> onnx.ModelProto:
        used = {node.domain for node in self._nodes}
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[
                helper.make_opsetid(domain, version) for domain, version in OPSETS.items() if domain in used
            ],
            ir_version=IR_VERSION,
            producer_name="shardgrad",
        )


def tensor(array: np.ndarray, name: str | None = None) -> onnx.TensorProto:
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name)
