"""Loops and conditionals: steps that run the steps of other graphs."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from autodiff.control.cond import Cond
from autodiff.control.scan import Scan
from autodiff.graph import Graph, ancestors
from autodiff.native.ir import Function
from autodiff.native.values import Index, Pointer
from autodiff.native.views import View
from autodiff.ops.base import placeholder
from autodiff.tensor import Tensor

RunBody = Callable[[int, list[Pointer]], None]  # emits a call of one body, on its inputs and outputs


def _part(body: Graph, inputs: list[int], outputs: list[int]) -> Graph:
    return dataclasses.replace(
        body, inputs=tuple(body.inputs[i] for i in inputs), outputs=tuple(body.outputs[i] for i in outputs)
    )


def _inputs_of(body: Graph, outputs: list[int]) -> set[int]:
    used = set(ancestors(body.outputs[i] for i in outputs))
    return {i for i, node in enumerate(body.inputs) if node in used}


@dataclass(eq=False)
class Control:
    """Computes only the results that are `picked`, from only the operands that those need."""

    operands: list[Tensor]
    results: list[Tensor]
    bodies: list[Graph]
    reads: list[View] = dataclasses.field(default_factory=list)
    layouts: list[Any] = dataclasses.field(default_factory=list)  # of the bodies, once memory is planned

    @property
    def writes(self) -> list[View]:
        return list(map(View.of, self.results))

    def emit(self, f: Function, run: RunBody, *pointers: Pointer) -> None:
        raise NotImplementedError


class Branch(Control):
    def __init__(self, op: Cond, operands: tuple[Tensor, ...], picked: Mapping[int, Tensor]):
        outputs = sorted(picked)
        inputs = sorted(_inputs_of(op.if_true, outputs) | _inputs_of(op.if_false, outputs))
        bodies = [_part(body, inputs, outputs) for body in (op.if_true, op.if_false)]
        super().__init__([operands[0], *(operands[i + 1] for i in inputs)], [picked[i] for i in outputs], bodies)

    def emit(self, f: Function, run: RunBody, *pointers: Pointer) -> None:
        predicate = pointers[0][0]
        for body, taken in enumerate((predicate, ~predicate)):
            with f.when(taken):
                run(body, list(pointers[1:]))


class Repeat(Control):
    """A carried value goes back and forth between its result and a spare buffer, so no step overwrites its input."""

    def __init__(self, op: Scan, operands: tuple[Tensor, ...], picked: Mapping[int, Tensor]):
        outputs = sorted(picked)
        while more := {i for i in _inputs_of(op.body, outputs) if i < op.carried} - set(outputs):
            outputs = sorted({*outputs, *more})
        carried = [i for i in outputs if i < op.carried]
        inputs = sorted({*carried, *_inputs_of(op.body, outputs)})
        spares = [placeholder(operands[i].shape, operands[i].dtype) for i in carried]
        results = [picked[i] if i in picked else placeholder(operands[i].shape, operands[i].dtype) for i in outputs]
        super().__init__([operands[i] for i in inputs], results + spares, [_part(op.body, inputs, outputs)])
        self.op, self.carried = op, len(carried)
        self.scanned = sum(op.carried <= i < op.carried + op.scanned for i in inputs)

    def emit(self, f: Function, run: RunBody, *pointers: Pointer) -> None:
        (body,), length, carried = self.bodies, self.op.length, self.carried
        operands, results = pointers[: len(body.inputs)], pointers[len(body.inputs) :]
        pairs = list(zip(results[:carried], results[len(body.outputs) :], strict=True))
        for pair, initial, node in zip(pairs, operands, body.inputs, strict=False):
            pair[length % 2].copy_from(initial, node.size)

        def buffers(parity: Index) -> list[Pointer]:
            if isinstance(parity, int):
                return [pair[parity] for pair in pairs]
            return [Pointer(f, f.assign(f"select {parity == 0}, {a}, {b}"), a.dtype) for a, b in pairs]

        for step in f.range(length):
            row, parity = length - 1 - step if self.op.reverse else step, (length - step) & 1
            xs = [
                x + row * node.size
                for x, node in zip(operands[carried:], body.inputs[carried:][: self.scanned], strict=False)
            ]
            ys = [y + row * node.size for y, node in zip(results[carried:], body.outputs[carried:], strict=False)]
            run(0, [*buffers(parity), *xs, *operands[carried + self.scanned :], *buffers(1 - parity), *ys])
