"""The back end: `lower` a graph, `fuse` it into steps, lay out their `memory`, and emit one `program` through LLVM."""

from autodiff.native.jit import compile_graph, jit
from autodiff.native.program import Program

__all__ = ["Program", "compile_graph", "jit"]
