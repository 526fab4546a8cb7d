"""Encoded rows straight from a file or a frame, for prediction and evaluation."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from trainer.data.encoder import Encoder
from trainer.data.parallel import in_order
from trainer.data.read import Chunk, Request, Source
from trainer.data.rows import Rows


def batches(
    encoder: Encoder, source: Any, *, labelled: bool, keep: Sequence[str] = ()
) -> Iterator[tuple[Rows, pa.Table]]:
    """Rows in order, each with a table of the columns in `keep`. With `labelled`, only the rows that have a target."""
    target = encoder.schema.target
    needed = [*encoder.inputs, *[target] * labelled]
    rows = Source(source, Request(encoder.dialect, needed, target, remembered=True))
    rows.require(encoder.inputs, "the model needs it")
    if labelled:
        rows.require([target], "the target")
    weight = [name for name in [encoder.weight] if labelled and name in rows.names]
    if keep:
        rows.require(keep, "--keep")

    def encode(chunk: Chunk) -> tuple[Rows, pa.Table]:
        if labelled:
            chunk = chunk.filter(encoder.target.spelling.present(chunk.cells(target)))
        encoded = encoder.encode(chunk, labelled=labelled, weighted=bool(weight))
        return encoded, pa.table({name: chunk.column(name) for name in keep})

    return (batch for batch in in_order(encode, rows.chunks([*needed, *weight, *keep])) if len(batch[0]))
