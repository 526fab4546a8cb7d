"""LIBSVM: `label index:value ...` on each line, read as the columns `label` and `features`."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainer.data.cells.numbers import PLAIN
from trainer.data.read.chunk import Chunk, Notes, Piece, Request
from trainer.data.read.files import File
from trainer.data.read.lines import Block, blocks, line_place
from trainer.errors import InputError

LABEL = r"[^\s:]+"
PAIRS = rf"(?:[ \t]+\d{{1,18}}:{PLAIN})*"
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
        lines = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([text.decode()]), "\n").flatten())
        lines = lines.filter(pc.not_equal(lines, ""))
        well_formed = pc.match_substring_regex(lines, rf"^(?:{LABEL}|\d{{1,18}}:{PLAIN}){PAIRS}$")
        if well_formed.false_count:
            row = pc.index(well_formed, False).as_py()
            raise InputError(f"{place(row)}: not a LIBSVM row, which is `label index:value ...`. Is the file cut off?")

        # Split at colons too: a row with a label then has an odd number of words.
        words = pc.ascii_split_whitespace(pc.replace_substring(lines, ":", " "))
        starts = words.offsets.to_numpy()
        counts, labelled = np.divmod(np.diff(starts), 2)
        labels = words.values.take(pa.array(starts[:-1], mask=labelled == 0))
        offsets = np.concatenate([[0], np.cumsum(counts)])
        at = 2 * np.arange(offsets[-1]) + np.repeat(np.cumsum(labelled), counts)
        indices, values = words.values.take(at).cast(pa.int64()), words.values.take(at + 1).cast(pa.float64())
        features = pa.MapArray.from_arrays(pa.array(offsets, pa.int32()), indices, values)
        return Chunk(pa.table([labels, features], names=self.names), place, ".")
