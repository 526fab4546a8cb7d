"""Graphs as SVG, laid out by Graphviz."""

import html
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from autodiff.graph import Graph, describe
from autodiff.ops.base import CONSTANT
from autodiff.ops.packed import Packed
from autodiff.tensor import Tensor
from autodiff.tree import Structure, paths

Destination = str | PathLike[str] | None
GREEN, RED, GREY = "#1a7f37", "#cf222e", "#6e7781"
MAX_NODES = 2000  # more cannot be read, and take Graphviz minutes


def leaf_names(structure: Structure, roots: Sequence[str]) -> list[str]:
    """Dotted paths of the leaves of some arguments, which are called `roots`."""
    named = [(roots[i] if i < len(roots) else f"arg{i}", *rest) for i, *rest in paths(structure)]
    return [".".join(map(str, path)) for path in named]


def caption(node: Tensor) -> str:
    if node.op is CONSTANT:
        return f"{node.value:g}" if not node.shape and node.dtype.kind != "O" else "constant"
    return node.op.name


def line(text: str, colour: str = "black", size: int = 11) -> str:
    """One line of a node's label. Names come from users, so they are escaped."""
    printable = "".join(character if character.isprintable() else "?" for character in text) or " "
    return f'<FONT COLOR="{colour}" POINT-SIZE="{size}">{html.escape(printable).replace(chr(92), "&#92;" * 2)}</FONT>'


def save(svg: str, path: Destination) -> str:
    if path is not None:
        Path(path).write_text(svg, encoding="utf-8")
    return svg


def render(labels: Mapping[Tensor, list[str]], inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> str:
    """The labelled nodes, and an arrow from each that is an operand of another."""
    import pygraphviz  # slow to import

    if len(labels) > MAX_NODES:
        raise ValueError(f"a graph of {len(labels)} nodes is too large to draw (the limit is {MAX_NODES}): print it")
    picture = pygraphviz.AGraph(directed=True, strict=False, rankdir="LR", nodesep=0.2, ranksep=0.35)
    picture.graph_attr.update(nslimit=4, mclimit=0.5 if len(labels) > 300 else 4)
    picture.node_attr.update(
        shape="box", style="rounded,filled", fontname="Helvetica,Arial,sans-serif", color=GREY, width=0.3, height=0.3
    )
    picture.edge_attr.update(color=GREY, arrowsize=0.6)
    fills = dict.fromkeys(outputs, "#fff8c5") | dict.fromkeys(inputs, "#ddf4ff")
    numbers = {node: i for i, node in enumerate(labels)}
    for node, lines in labels.items():
        fill = fills.get(node, "white" if node.op is CONSTANT else "#f6f8fa")
        picture.add_node(numbers[node], label=f"<{'<BR/>'.join(lines)}>", fillcolor=fill)
        for operand in node.operands:
            if operand in numbers:
                picture.add_edge(numbers[operand], numbers[node])
    svg = picture.draw(format="svg", prog="dot").decode()
    return svg[svg.index("<svg") :]


def draw_graph(graph: Graph, path: Destination) -> str:
    names = dict(zip(graph.inputs, leaf_names(graph.arguments, graph.names), strict=True))
    labels = {node: [line(names.get(node) or caption(node), size=12)] for node in [*graph.inputs, *graph.nodes]}
    for node, lines in labels.items():
        if (node.shape or node.op is not CONSTANT) and not isinstance(node.op, Packed):
            lines.append(line(describe(node), GREY, 9))
    return save(render(labels, graph.inputs, graph.outputs), path)
