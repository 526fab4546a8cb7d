"""A text file, in any compression, encoding and line ending, as blocks of whole UTF-8 lines."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trainer.config.text import LEGACY, encoding_of
from trainer.data.limits import MAX_ROW_BYTES
from trainer.data.read.chunk import Notes, Request
from trainer.data.read.files import File
from trainer.errors import InputError

BLOCK_BYTES = 6 << 20
HEAD_BYTES = 1 << 18
DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class Block(NamedTuple):
    text: bytes  # ends with a newline
    line: int  # the number of its first line
    fraction: float  # of the file, up to its end


def blocks(file: File, request: Request, notes: Notes, size: int | None = None) -> Iterator[Block]:
    line, rest, block = 1, b"", None
    try:
        with file.open() as raw:
            for content in _as_utf8(_decompressed(raw, file.name), size or BLOCK_BYTES, request, notes):
                text = rest + content
                if b"\r" in text:
                    held = b"\r" * text.endswith(b"\r")  # it may be half of a pair
                    text = text.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + held
                end = text.rfind(b"\n") + 1
                if len(text) - end > MAX_ROW_BYTES:
                    raise too_long(file.name, line)
                if end:
                    if block:
                        yield block
                    block = Block(text[:end], line, raw.tell() / file.size)
                line, rest = line + count_lines(text), text[end:]
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise InputError(
            f"{file.name}, line {line}: this is not text in the expected encoding. Name the encoding in data.encoding."
        ) from None
    except DAMAGED as error:
        raise InputError(f"Cannot read {file.name} from line {line} on; is it cut off or damaged? {error}") from None
    last_line = rest.rstrip(b"\r\x1a")
    if block or last_line:
        text, line, _ = block or Block(b"", line, 1.0)
        yield Block(text + last_line + b"\n" if last_line else text, line, 1.0)


def head(file: File, request: Request) -> str:
    """Enough of the first lines to see how the file is written."""
    text = b""
    for block in blocks(file, request, {}, HEAD_BYTES):
        text += block.text
        if text.count(b"\n") > (request.dialect.skip_rows or 0) + 200 or len(text) > BLOCK_BYTES:
            break
    if (place := text.find(b"\0")) >= 0:
        line = text.count(b"\n", 0, place) + 1
        raise InputError(
            f"{file.name}, line {line}: a zero byte, so this is not text or Parquet. Save the table as CSV, or name "
            "its encoding in data.encoding."
        )
    return text.decode()


def count_lines(text: bytes | memoryview) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))  # several times quicker than `count`


def too_long(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: a row is longer than the limit of {MAX_ROW_BYTES >> 20} MiB. Is a quote left open, or "
        "data.format wrong?"
    )


def _decompressed(raw: pa.NativeFile, name: str) -> Any:
    magic = raw.read(10)
    raw.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=raw, mode="rb")
    if re.match(rb"BZh\d1AY&SY", magic):
        return bz2.BZ2File(raw)
    if magic.startswith(b"\xfd7zXZ"):
        return lzma.LZMAFile(raw)
    if magic.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.CompressedInputStream(raw, "zstd")
    if magic.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(raw)
        members = [member for member in archive.namelist() if not re.search(r"^__MACOSX/|/$", member)]
        if len(members) != 1:
            raise InputError(f"{name} is a workbook or an archive of several files. Save the table as CSV or Parquet.")
        return archive.open(members[0])
    return raw


def _as_utf8(stream: Any, size: int, request: Request, notes: Notes) -> Iterator[bytes]:
    given, decoder = request.dialect.encoding, None
    binding = None if request.remembered else given
    while content := stream.read(size):
        # The first bytes that are not plain ASCII show the encoding, wherever in the file they come.
        if decoder is None and (not content.isascii() or b"\0" in content or binding):
            content = bytearray(content)
            while max(content[-2:]) > 127 and len(content) < 2 * size and (more := stream.read(4)):
                content += more  # to the end of a character
            content = bytes(content)
            encoding = binding or encoding_of(content, given)
            if encoding is None:
                raise UnicodeError
            if encoding == LEGACY and not given:
                notes["encoding"] = "read as Windows-1252, since it is not UTF-8. data.encoding names another encoding."
            decoder = codecs.getincrementaldecoder(encoding)()
        if decoder is not None:
            content = decoder.decode(content).replace("\ufeff", "").encode()
        yield content
    if decoder is not None:
        decoder.decode(b"", final=True)


def line_place(name: str, block: Block, row: int) -> str:
    """Where a row is, in a format that has one on each line that is not blank or a comment."""
    lines = enumerate(block.text.split(b"\n"), block.line)
    return f"{name}, line {[line for line, text in lines if text.partition(b'#')[0].strip()][row]}"
