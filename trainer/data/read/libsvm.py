"""LIBSVM: `label index:value ...` on each line, read as the columns `label` and `features`."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from trainer.data.cells.numbers import PLAIN
from trainer.data.read.chunk import Chunk, Notes, Piece, Request
from trainer.data.read.files import File
from trainer.data.read.lines import Block, blocks, line_place
from trainer.errors import InputError

SPACE, COLON, NEWLINE = b" :\n"
PAIR = rf"\d{{1,18}}:{PLAIN}"
ROW = re.compile(rf"(?:[^\s:]+|{PAIR})(?:\s+{PAIR})*".encode())
REMARKS = re.compile(rb"#[^\n]*|qid:\S+")


def is_libsvm(head: str) -> bool:
    lines = [line.strip() for line in REMARKS.sub(b"", head.encode()).decode().split("\n", 20)[:20]]
    rows = [line for line in lines if line]
    shaped = [row for row in rows if re.match(rf"(?:{PLAIN}|\w+)(?:$|\s+\d+:{PLAIN}(?:\s|$))|\d+:{PLAIN}(?:\s|$)", row)]
    return len(shaped) == len(rows) and any(":" in row for row in rows[: 1 if rows and rows[0].isalpha() else None])


class LibsvmReader:
    def __init__(self, file: File, request: Request, head: str) -> None:
        self.file, self.request, self.name = file, request, file.name
        self.names = ["label", "features"]
        self.notes: Notes = {}

    def pieces(self, columns: Sequence[str] | None) -> Iterator[Piece]:
        return ((partial(self._parse, block), block.fraction) for block in blocks(self.file, self.request, self.notes))

    def _parse(self, block: Block) -> Chunk:
        place = partial(line_place, self.name, block)
        text = REMARKS.sub(b"", block.text) if b"#" in block.text or b"q" in block.text else block.text
        try:
            return Chunk(pa.table(_columns(text), names=self.names), place, ".")
        except ValueError:
            lines = filter(None, map(bytes.strip, text.split(b"\n")))
            row = next((row for row, line in enumerate(lines) if not ROW.fullmatch(line)), 0)
            raise InputError(
                f"{place(row)}: not a LIBSVM row, which is `label index:value ...`. Is the file cut off?"
            ) from None


def _columns(text: bytes) -> list[pa.Array]:
    """Cuts at every blank and colon. What stands before a colon is an index, and what stands alone a label."""
    content = np.frombuffer(text, np.uint8)
    is_kept = (content > SPACE) & (content != COLON)
    cuts = np.flatnonzero(~is_kept)
    marks, bounds = content[cuts], np.zeros(len(cuts) + 1, np.int32)
    np.subtract(cuts, np.arange(len(cuts), dtype=np.int32), out=bounds[1:], casting="unsafe")
    words = pa.StringArray.from_buffers(len(cuts), pa.py_buffer(bounds), pa.py_buffer(content[is_kept]))

    is_index = marks == COLON
    is_value = np.roll(is_index, 1)
    pairs, labels = np.flatnonzero(is_index), np.flatnonzero(~(is_index | is_value) & (bounds[1:] > bounds[:-1]))
    line_ends = np.flatnonzero(marks == NEWLINE)
    offsets = np.concatenate([[0], np.searchsorted(pairs, line_ends)])
    labelled = np.searchsorted(line_ends, labels)
    indices, values = words.take(pairs).cast(pa.int64()), words.take(pairs + 1).cast(pa.float64())
    is_misplaced = (np.searchsorted(pairs, labels) != offsets[labelled]) | (np.diff(labelled, prepend=-1) == 0)
    if is_misplaced.any() or (is_index & is_value).any() or indices.to_numpy().min(initial=0) < 0:
        raise ValueError

    label_of = np.full(len(line_ends), -1)
    label_of[labelled] = labels
    rows = np.flatnonzero((label_of >= 0) | (np.diff(offsets) > 0))
    features = pa.MapArray.from_arrays(pa.array(np.append(offsets[rows], len(pairs)), pa.int32()), indices, values)
    return [words.take(pa.array(label_of[rows], mask=label_of[rows] < 0)), features]
