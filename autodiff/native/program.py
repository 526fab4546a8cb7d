"""A graph as machine code, and the memory that it runs in."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from autodiff.graph import Graph, describe
from autodiff.native.control import Control
from autodiff.native.fuse import Callback
from autodiff.native.ir import Function, Module
from autodiff.native.lower import MatMul
from autodiff.native.machine import Library, aligned
from autodiff.native.matrices import INDEFINITE, SINGULAR
from autodiff.native.memory import HEADER, Layout, lay_out
from autodiff.native.split import Parts
from autodiff.native.threads import RUNNING, emit_help, helpers, share
from autodiff.native.values import BYTE, INDEX, Pointer, Value
from autodiff.native.views import View
from autodiff.ops.base import Op
from autodiff.tensor import Shape

INDEX_FAULT, CALLBACK_FAULT = 1, 2  # in the workspace's first word
CALLBACK_WORD = 3
STEPS_PER_FUNCTION = 64
CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.POINTER(ctypes.c_void_p))


class Strided(NamedTuple):
    """An array, but for its address."""

    shape: Shape
    dtype: np.dtype
    strides: Shape
    first: int  # the bytes that it spans, counted from its address
    last: int

    @classmethod
    def of(cls, view: View) -> "Strided":
        dtype = view.base.dtype
        strides = tuple(stride * dtype.itemsize for stride in view.strides)
        spans = [stride * max(size - 1, 0) for size, stride in zip(view.shape, strides, strict=True)]
        return cls(
            view.shape, dtype, strides, sum(x for x in spans if x < 0), sum(x for x in spans if x > 0) + dtype.itemsize
        )

    def at(self, address: int) -> np.ndarray:
        memory: Any = (ctypes.c_char * (self.last - self.first)).from_address(address + self.first)
        return np.ndarray(self.shape, self.dtype, memory, -self.first, self.strides)


def _table(f: Function, pointers: list[Pointer]) -> Pointer:
    table = f.stack(INDEX, len(pointers))
    for i, pointer in enumerate(pointers):
        table[i] = pointer
    return table


def _emit_part(f: Function, table: Pointer, index: Value, parts: Parts, views: list[View]) -> None:
    moved = enumerate(zip(views, parts.offsets, strict=True), 1)
    pointers = [table.follow(INDEX), *((table + i).follow(view.base.dtype) + index * step for i, (view, step) in moved)]
    for part, chosen in ((parts.each, index < parts.times), (parts.rest, index == parts.times)):
        if part:
            with f.when(chosen):
                part.emit(f, *pointers)


def _emit_steps(f: Function, table: Pointer, layout: Layout, indices: range, callbacks: list[Any]) -> None:
    table = table.to(INDEX)
    header = table.follow(INDEX)

    def address(view: View) -> Pointer:
        argument, offset = layout.places[view.base]
        start = (table + argument).follow() if argument else header.to(BYTE)
        return (start + (offset + view.offset * view.base.itemsize)).to(view.base.dtype)

    def run_body(step: Control, body: int, pointers: list[Pointer]) -> None:
        _emit_run(f, _table(f, [header, *pointers]), step.layouts[body], callbacks)

    for step in layout.steps[indices.start : indices.stop]:
        views = [*step.reads, *step.writes]
        if isinstance(step, Callback):
            f.call((header + CALLBACK_WORD).follow(), len(callbacks), _table(f, list(map(address, views))))
            callbacks.append((step.node.op, [Strided.of(view) for view in views]))
        elif isinstance(step, Control):
            step.emit(f, functools.partial(run_body, step), *map(address, views))
        elif step in layout.parts:
            parts = layout.parts[step]
            task = functools.partial(_emit_part, parts=parts, views=views)
            share(f, header, task, _table(f, [header, *map(address, views)]), parts.times + bool(parts.rest))
        else:
            f.outline(step.emit, header, *map(address, views))


def _emit_run(f: Function, table: Pointer, layout: Layout, callbacks: list[Any]) -> None:
    """`table` holds the addresses of the workspace, the inputs and the outputs."""
    for start in range(0, len(layout.steps), STEPS_PER_FUNCTION):
        f.outline(_emit_steps, table, layout, range(start, start + STEPS_PER_FUNCTION), callbacks)


def _emit_call(f: Function, arrays: Pointer, count: int) -> None:
    """Takes the addresses out of a tuple of NumPy arrays, which from Python would cost a microsecond each."""
    table, items = f.stack(INDEX, count), (arrays + tuple.__basicsize__).to(INDEX)
    for i in f.range(count):
        table[i] = ((items + i).follow() + object.__basicsize__).follow()
    f.do(f"call void @run({table})")


class Program:
    """Call it with a graph's flat inputs. It can be pickled, and called from several threads at once.

    `in_place` maps outputs to the inputs that they will share memory with, in a call through `bind`.
    A plain call, or one within `helped`, shares its large steps among `threads` threads.
    """

    def __init__(self, graph: Graph, in_place: Mapping[int, int] | None = None, threads: int = 1):
        layout = lay_out(graph, in_place or {}, threads)
        self.inputs = [(node.shape, node.dtype) for node in graph.inputs]
        self.outputs = [(node.shape, node.dtype) for node in graph.outputs]
        self.workspace_bytes, self.constants = layout.size, layout.constants
        self.callbacks: list[tuple[Op, list[Strided]]] = []
        module = Module()
        module.define("run", functools.partial(_emit_run, layout=layout, callbacks=self.callbacks))
        module.define("call", functools.partial(_emit_call, count=1 + len(self.inputs) + len(self.outputs)))
        self.helpers = threads - 1 if layout.is_shared else 0
        if self.helpers:
            module.define("help", emit_help)
        self.library = Library(module)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @functools.cached_property
    def _call(self) -> Any:
        return ctypes.CFUNCTYPE(None, ctypes.py_object)(self.library.address("call"))

    @functools.cached_property
    def _help(self) -> Any:
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.library.address("help"))

    @functools.cached_property
    def _threads(self) -> threading.local:
        return threading.local()

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        arrays = [np.asarray(x, order="C") for x in inputs]
        _check(arrays, self.inputs)
        return self.run(arrays)

    def run(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """As a call, for inputs that are known to be C-contiguous arrays of the right shapes and dtypes."""
        try:
            workspace = self._threads.workspace
        except AttributeError:
            workspace = self._threads.workspace = Workspace(self)
        outputs = [*starmap(np.empty, self.outputs)]
        if self.helpers:
            with self.helped(workspace):
                self._call((workspace.memory, *inputs, *outputs))
        else:
            self._call((workspace.memory, *inputs, *outputs))
        if workspace.header[0]:
            workspace.check()
        return outputs

    @contextlib.contextmanager
    def helped(self, workspace: "Workspace") -> Iterator[None]:
        """Within it, the other threads take part in the calls on that workspace."""
        assist: Any = self._help if self.helpers else None  # loaded here, not by two threads at once
        workspace.header[RUNNING] = 1
        try:
            for _ in range(self.helpers):
                helpers(self.helpers).put(lambda alive=self: assist(workspace.address))
            yield
        finally:
            workspace.header[RUNNING] = 0

    def bind(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> "Binding":
        _check([*inputs, *outputs], self.inputs + self.outputs)
        return Binding(self, [*inputs, *outputs])


def _check(arrays: Sequence[np.ndarray], types: Sequence[tuple[Shape, np.dtype]]) -> None:
    for array, (shape, dtype) in zip(arrays, types, strict=True):
        if array.shape != shape or array.dtype != dtype or not array.flags.c_contiguous:
            raise TypeError(f"the graph was compiled for a contiguous {dtype}{list(shape)}, not {describe(array)}")


class Workspace:
    """The constants and temporaries of one call at a time."""

    def __init__(self, program: Program):
        self.memory = aligned(program.workspace_bytes)
        self.address = self.memory.ctypes.data
        for offset, value in program.constants:
            np.ndarray(value.shape, value.dtype, self.memory, offset)[...] = value
        self.header = header = memoryview(self.memory[:HEADER].view(np.int64))  # type: ignore[arg-type]
        self.errors: list[BaseException] = []
        errors, callbacks = self.errors, program.callbacks  # so that the closure does not keep `self` alive

        def call_numpy(index: int, addresses: Any) -> None:
            op, layouts = callbacks[index]
            try:
                *operands, result = (layout.at(addresses[i]) for i, layout in enumerate(layouts))
                with np.errstate(all="ignore"):
                    if isinstance(op, MatMul):
                        np.matmul(operands[0], operands[1], out=result)
                    else:
                        result[...] = op.evaluate(*operands)
            except BaseException as error:  # ctypes would print it and go on
                errors.append(error)
                header[0] = CALLBACK_FAULT

        if callbacks:
            self.callback = CALLBACK(call_numpy)
            header[CALLBACK_WORD] = ctypes.cast(self.callback, ctypes.c_void_p).value or 0

    def check(self) -> None:
        """Raises what went wrong since the last check."""
        fault, index, size = self.header[:3]
        errors, self.errors[:], self.header[0] = self.errors[:], [], 0
        if fault == INDEX_FAULT:
            raise IndexError(f"index {index} is out of bounds for an axis of size {size}")
        if fault in (SINGULAR, INDEFINITE):
            raise np.linalg.LinAlgError("Singular matrix" if fault == SINGULAR else "Matrix is not positive definite")
        if errors:
            raise errors[0]


class Binding:
    """A program on fixed arrays, for generated code to call with `invoke`.

    `table` holds the program's address, the workspace's, and then those of the inputs and the outputs.
    """

    def __init__(self, program: Program, arrays: Sequence[np.ndarray]):
        self.program, self.arrays, self.workspace = program, arrays, Workspace(program)
        addresses = [array.ctypes.data for array in (self.workspace.memory, *arrays)]
        self.table = np.array([program.library.address("run"), *addresses], np.int64)


def invoke(table: Pointer) -> Any:
    """Emits a call of the Binding whose table this is, and returns whether it left a fault in its workspace."""
    table = table.to(INDEX)
    table.f.call(table.follow(), table + 1)
    return (table + 1).follow(INDEX)[0] != 0
