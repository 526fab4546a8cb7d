"""Functions of generated code, as LLVM's text. A Python `for` or `with` here emits its body once."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.native.values import BYTE, INDEX, Index, Pointer, Value, literal


class Module:
    """Functions that are compiled together."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []
        self.names: dict[str, str] = {}

    def define(self, name: str, body: Callable[..., Any], pointers: int = 1) -> None:
        """An entry point: `body` is called with the Function and some pointers to bytes."""
        f = Function(self)
        parameters = [Pointer(f, f"%a{i}", BYTE) for i in range(pointers)]
        body(f, *parameters)
        self.definitions.append(f"define void @{name}{f.close(parameters)}")

    def intern(self, text: str) -> str:
        """The name of a private function. Equal ones are compiled once."""
        if text not in self.names:
            self.names[text] = f"k{len(self.names)}"
            self.definitions.append(f"define internal void @{self.names[text]}{text}")
        return self.names[text]

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *self.definitions])


class Variable:
    """A value that loops and branches may change. LLVM keeps it in a register."""

    def __init__(self, f: Function, initial: Value):
        self.f, self.initial, self.slot = f, initial, f.reserve(initial.type)
        self.set(initial)

    def get(self) -> Value:
        return self.initial.emit(f"load {self.initial.type}, ptr {self.slot}")

    def set(self, value: Any) -> None:
        value = value if type(value) is Value else literal(self.f, value, self.initial.dtype, self.initial.lanes)
        self.f.do(f"store {value}, ptr {self.slot}")


class Function:
    def __init__(self, module: Module):
        self.module = module
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.serials = itertools.count()

    def close(self, parameters: Sequence[Value | Pointer]) -> str:
        head = f"({', '.join(map(str, parameters))}) noinline nounwind {{"
        return "\n".join([head, *self.entry, *self.lines, "ret void", "}"])

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def assign(self, instruction: str) -> str:
        name = f"%v{next(self.serials)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def index(self, number: Index) -> Any:
        return number if isinstance(number, Value | Pointer) else literal(self, number, INDEX)

    def address(self, array: np.ndarray) -> Pointer:
        """Of an array in this process, which must outlive the code."""
        return Pointer(self, f"inttoptr (i64 {array.ctypes.data} to ptr)", array.dtype)

    def reserve(self, kind: str, alignment: str = "") -> str:
        name = f"%s{next(self.serials)}"
        self.entry.append(f"{name} = alloca {kind}{alignment}")
        return name

    def variable(self, initial: Index) -> Variable:
        return Variable(self, self.index(initial))

    def stack(self, dtype: Any, count: int) -> Pointer:
        """A small array that lasts as long as the call."""
        return Pointer(self, self.reserve(f"[{count * np.dtype(dtype).itemsize} x i8]", ", align 64"), dtype)

    def call(self, function: str | Pointer, *arguments: Any, returns: Value | None = None) -> Any:
        """Calls a function of LLVM or of the C library by name, or any by address. The result is like `returns`."""
        given = [self.index(argument) for argument in arguments]
        kind = "void" if returns is None else returns.type
        if isinstance(function, str):
            self.module.declarations[function] = f"declare {kind} @{function}({', '.join(x.type for x in given)})"
        target = f"@{function}" if isinstance(function, str) else function.text
        instruction = f"call {kind} {target}({', '.join(map(str, given))})"
        return self.do(instruction) if returns is None else Value(self, self.assign(instruction), *_kind(returns))

    def outline(self, body: Callable[..., Any], *arguments: Any) -> None:
        """Runs `body(f, *arguments)` as a function of its own. Values and Pointers become its parameters."""
        inner = Function(self.module)
        passed = {i: x for i, x in enumerate(arguments) if isinstance(x, Value | Pointer)}
        parameters = {i: type(x)(inner, f"%a{i}", *_kind(x)) for i, x in passed.items()}
        body(inner, *(parameters.get(i, x) for i, x in enumerate(arguments)))
        name = self.module.intern(inner.close(list(parameters.values())))
        self.do(f"call void @{name}({', '.join(map(str, passed.values()))})")

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self.serials)}" for _ in range(count)]

    def _jump(self, target: str, then: str) -> None:
        self.lines += [f"br label %{target}", f"{then}:"]

    def _branch(self, condition: Value, taken: str, otherwise: str) -> None:
        self.lines += [f"br {condition}, label %{taken}, label %{otherwise}", f"{taken}:"]

    @contextlib.contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, after = self._labels(2)
        self._branch(condition, body, after)
        yield
        self._jump(after, after)

    @contextlib.contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """A loop. It yields a function that goes on only while its condition holds."""
        top, after = self._labels(2)
        self._jump(top, top)
        yield lambda condition: self._branch(condition, *self._labels(1), after)  # type: ignore[call-arg]
        self._jump(top, after)

    def leave(self) -> None:
        """Returns from the function."""
        self.lines += ["ret void", f"{self._labels(1)[0]}:"]

    def range(self, start: Index, stop: Index = None, step: Index = 1) -> Iterator[Index]:
        start, stop = (0, start) if stop is None else (start, stop)
        if Value not in map(type, (start, stop, step)) and stop - start <= step:
            yield from range(start, stop, step)
            return
        counter = self.variable(start)
        with self.repeat() as proceed:
            index = counter.get()
            proceed(index < stop)
            yield index
            counter.set(index + step)

    def grid(self, shape: Sequence[Index]) -> Iterator[tuple[Index, ...]]:
        if not shape:
            yield ()
            return
        for index in self.range(shape[0]):
            for rest in self.grid(shape[1:]):
                yield index, *rest

    def chunks(self, count: int, size: int) -> Iterator[tuple[Index, int]]:
        """The start and length of each piece of `count` things: a loop over the whole ones, then what is left."""
        whole = count - count % size
        for start in self.range(0, whole, size):
            yield start, size
        if count > whole:
            yield whole, count - whole


def _kind(x: Value | Pointer) -> tuple[Any, ...]:
    return (x.dtype, x.lanes) if isinstance(x, Value) else (x.dtype,)
