"""The CPU that we run on, and turning a Module into code for it."""

import functools
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from autodiff.native.ir import Module

LINE = 64  # bytes of cache


class Host(NamedTuple):
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    def lanes(self, dtype: np.dtype) -> int:
        return self.vector_bytes // dtype.itemsize

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


@functools.cache
def host() -> Host:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
    registers = 16 if triple.startswith("x86_64") and vector_bytes < 64 else 32
    return Host(triple, llvm.get_host_cpu_name(), features.flatten(), vector_bytes, registers)


def _target() -> llvm.TargetMachine:
    cpu = host()
    target = llvm.Target.from_triple(cpu.triple)
    return target.create_target_machine(cpu.cpu, cpu.features, opt=2, codemodel="jitdefault", jit=True)


def _assemble(source: str) -> bytes:
    """Loops arrive vectorised and tiled, so a few passes do; LLVM's whole pipeline takes several times as long."""
    target = _target()
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = host().triple, str(target.target_data)
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
        return target.emit_object(module)


class Library:
    """Compiled code. It can be sent to another process, which compiles it again only if its CPU differs."""

    def __init__(self, module: Module):
        self.source = str(module)
        self.host, self.code = host(), _assemble(self.source)

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self.source, "host": self.host, "code": self.code}

    @functools.cached_property
    def _engine(self) -> llvm.ExecutionEngine:
        code = self.code if self.host == host() else _assemble(self.source)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine

    def address(self, name: str) -> int:
        """Of an entry point, for as long as this object lives."""
        return self._engine.get_function_address(name)


def aligned(size: int) -> np.ndarray:
    """Zero bytes that start on a cache line."""
    block = np.zeros(size + LINE, np.uint8)
    return block[-block.ctypes.data % LINE :][:size]
