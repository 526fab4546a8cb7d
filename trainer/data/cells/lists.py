"""Cells that hold several values: vectors, lists of categories, the words of a text and sparse features."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.data.cells.column import Cells

NOT_A_WORD = r"[^\pL\pN\pM]+"


class Items(NamedTuple):
    counts: np.ndarray  # in each row
    cells: Cells  # all of them, row after row


def items(cells: Cells, separator: str | None = None) -> Items:
    """A list is a typed one, text such as `[a, b]`, or text cut at `separator`. Nested lists are flattened."""
    array = cells.array
    if not pa.types.is_nested(array.type):
        texts = cells.distinct.texts.take(cells.distinct.codes)
        return _split(cells, pc.replace_substring_regex(texts, r"[\[\]]", ""), separator)
    counts = None
    while pa.types.is_nested(array.type):
        if pa.types.is_struct(array.type) or pa.types.is_map(array.type):
            raise cells.error(0, "has fields of its own, which cannot be encoded. List the column in data.ignore.")
        lengths = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        counts = lengths if counts is None else np.diff(offsets(lengths)[offsets(counts)])
        array = array.flatten()
    assert counts is not None
    return _items(cells, counts, array)


def _split(cells: Cells, texts: pa.Array, separator: str | None) -> Items:
    lists = pc.split_pattern(texts, separator) if separator else pc.split_pattern_regex(texts, r"[,;|]|['\"]\s+['\"]")
    return _without_empty(cells, lists, pc.utf8_trim(lists.flatten(), " \t\n'\""))


def words(cells: Cells) -> Items:
    """Runs of letters and digits, in lower case."""
    lists = pc.split_pattern_regex(pc.utf8_lower(cells.distinct.texts), NOT_A_WORD).take(cells.distinct.codes)
    return _without_empty(cells, lists, lists.flatten())


def _without_empty(cells: Cells, lists: pa.Array, values: pa.Array) -> Items:
    filled = pc.not_equal(values, "")
    rows = pc.list_parent_indices(lists).filter(filled).to_numpy()
    return _items(cells, np.bincount(rows, minlength=len(cells)), values.filter(filled))


def _items(cells: Cells, counts: np.ndarray, values: pa.Array) -> Items:
    def place(item: int) -> str:
        return cells.place(int(np.searchsorted(np.cumsum(counts), item, side="right")))

    return Items(counts, Cells(cells.name, values, place, ".", cells.missing))


def elements(cells: Cells) -> Items:
    """The items of a vector, between which blanks will do."""
    if pa.types.is_nested(cells.array.type):
        return items(cells)
    texts = cells.distinct.texts.take(cells.distinct.codes)
    lists = pc.ascii_split_whitespace(pc.replace_substring_regex(texts, r"[\[\],;|]", " "))
    return _without_empty(cells, lists, lists.flatten())


def vectors(cells: Cells, shape: list[int]) -> np.ndarray:
    """A matrix with a row for each cell, and NaN for what is missing."""
    width, (counts, flat) = math.prod(shape), elements(cells)
    if (wrong := (counts != width) & (counts > 0)).any():
        raise cells.error(
            wrong.argmax(),
            f"has {counts[wrong][0]} numbers where {width} are expected. If lengths vary, give the column the type "
            "`list` in data.features.",
        )
    values = flat.numbers().reshape(-1, width)
    if len(values) == len(cells):
        return values
    matrix = np.full((len(cells), width), np.nan)
    matrix[counts > 0] = values
    return matrix


def nested_shape(cells: Cells, row: int) -> list[int] | None:
    """The shape of a value that is a list of lists, or a tensor."""
    if isinstance(cells.source.type, pa.FixedShapeTensorType):
        return list(cells.source.type.shape)
    shape: list[int] = []
    value = cells.array[row].as_py()
    while isinstance(value, list) and value:
        shape, value = [*shape, len(value)], value[0]
    return shape if len(shape) > 1 else None


def pairs(cells: Cells) -> tuple[np.ndarray, Cells, Cells]:
    """Of sparse features: the count in each row, the indices and the values."""
    kind = cells.array.type
    if not pa.types.is_map(kind) or not pa.types.is_integer(kind.key_type):
        raise cells.error(0, "is not a row of index:value pairs, as in a LIBSVM file.")
    lists = cells.array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    counts = pc.list_value_length(lists).fill_null(0).to_numpy()
    indices, values = lists.flatten().flatten()
    return counts, _items(cells, counts, indices).cells, _items(cells, counts, values).cells


def offsets(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
