"""Predictions as CSV or Parquet."""

import gzip
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from trainer.atomic import replacing
from trainer.data.cells.numbers import PLAIN
from trainer.data.parallel import in_order
from trainer.errors import InputError

FORMULA = r"^(?:[\t\r]|\s*[-+=@])"
NUMBER = rf"^\s*(?:{PLAIN}|[-+][\d.,]*\d)\s*$"
ENDINGS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".pq")


def write(tables: Iterable[pa.Table], path: str | os.PathLike[str] | None) -> int:
    """Writes a file whole or not at all. Returns the number of cells that were kept from running as formulas."""
    if path is None:
        sys.stdout.flush()
        return _write_csv(tables, sys.stdout.buffer, ",")
    path = Path(path)
    name = path.name.lower()
    if path.exists() and not path.is_file() and not path.is_dir():  # such as /dev/stdout, which cannot be replaced
        with path.open("wb") as device:
            return _write_csv(tables, device, ",")
    if not name.endswith(ENDINGS):
        raise InputError(f"Cannot tell the format of {path}. End its name with .csv, .tsv, .csv.gz or .parquet.")
    try:
        with replacing(path, durable=False) as draft, draft.open("wb") as file:
            if name.endswith((".parquet", ".pq")):
                return _write_parquet(tables, file)
            with gzip.GzipFile("", "wb", 3, file) if name.endswith(".gz") else nullcontext(file) as stream:
                return _write_csv(tables, stream, "\t" if ".tsv" in name[-7:] else ",")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _write_parquet(tables: Iterable[pa.Table], file: Any) -> int:
    import pyarrow.parquet

    tables = iter(tables)
    first = next(tables, pa.table({"prediction": pa.nulls(0)}))
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            try:
                writer.write_table(table.cast(first.schema))
            except pa.ArrowException as error:
                raise InputError(f"A kept column changes its type along the way, so write CSV: {error}") from None
    return 0


def _write_csv(tables: Iterable[pa.Table], file: Any, delimiter: str) -> int:
    def with_header() -> Iterator[list[pa.Array]]:
        for place, table in enumerate(tables):
            if place == 0:
                yield [pa.array([name]) for name in table.column_names]
            yield [column.combine_chunks() for column in table.columns]

    def render(columns: list[pa.Array]) -> tuple[pa.Buffer, int]:
        texts, guarded = zip(*(_cells(column, delimiter) for column in columns), strict=True)
        lines = pc.binary_join_element_wise(*texts, delimiter)
        lines = pa.concat_arrays([lines, pa.array([""])])
        return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer(), sum(guarded)

    total = 0
    for content, guarded in in_order(render, with_header()):
        file.write(memoryview(content))
        total += guarded
    file.flush()
    return total


def _cells(column: pa.Array, delimiter: str) -> tuple[pa.Array, int]:
    """Quotes only where they are needed, which Arrow's own writer cannot do."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.string()).fill_null(""), 0
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False").fill_null(""), 0
    try:
        texts = column.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        values = column.to_pylist()
        texts = pa.array(["" if value is None else json.dumps(value, default=str) for value in values], pa.string())
    is_formula = pc.and_not(pc.match_substring_regex(texts, FORMULA), pc.match_substring_regex(texts, NUMBER))
    if is_formula.true_count:
        texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
    if (needs_quotes := pc.match_substring_regex(texts, f'[{delimiter};\t"\r\n]')).true_count:
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(needs_quotes, quoted, texts)
    return texts, is_formula.true_count
