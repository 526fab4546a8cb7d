"""A connection between two hosts of one run. It carries flat arrays of numbers, and nothing that could run."""

import contextlib
import hmac
import itertools
import secrets
import socket
import struct
from collections.abc import Sequence

import numpy as np

HEAD, PART = struct.Struct("<BH"), struct.Struct("<cQ")  # an operation and a count; a dtype and a length for each
DTYPES = {dtype.char.encode(): dtype for dtype in map(np.dtype, (np.int32, np.int64, np.float32, np.float64))}
HANDSHAKE_SECONDS = 5
SILENT_SECONDS = 10  # after which a host that acknowledges nothing is cut off. A slow one still acknowledges
NONCE = 32
WORTH_A_CALL = 1 << 16  # bytes. Smaller arrays are joined and sent together


class Connection:
    """Every failure is an OSError."""

    def __init__(self, link: socket.socket, limit: int):
        self.link, self.limit = link, limit
        self.reader = link.makefile("rb", 1 << 14)
        self._room = np.empty(0, np.int64)  # used again, since new memory costs more than the copy into it
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in {"KEEPIDLE": 2, "KEEPINTVL": 2, "USER_TIMEOUT": 1000 * SILENT_SECONDS}.items():
            if option := getattr(socket, f"TCP_{name}", None):
                link.setsockopt(socket.IPPROTO_TCP, option, value)

    def authenticate(self, secret: bytes, accepted: bool) -> None:
        """Each side proves that it has the secret, without sending it."""
        self.link.settimeout(HANDSHAKE_SECONDS)
        self.link.sendall(mine := secrets.token_bytes(NONCE))
        theirs = self._read(NONCE)
        self.link.sendall(hmac.digest(secret, bytes([accepted]) + theirs, "sha256"))
        expected = hmac.digest(secret, bytes([not accepted]) + mine, "sha256")
        if not hmac.compare_digest(self._read(len(expected)), expected):
            raise ConnectionRefusedError("the other side does not have this run's secret")
        self.link.settimeout(None)

    def send(self, operation: int, arrays: Sequence[np.ndarray]) -> None:
        parts = (PART.pack(x.dtype.char.encode(), x.size) for x in arrays)
        contents = (np.ascontiguousarray(x).data for x in arrays)
        pieces = [memoryview(HEAD.pack(operation, len(arrays)) + b"".join(parts)), *contents]
        for is_large, group in itertools.groupby(pieces, lambda piece: piece.nbytes >= WORTH_A_CALL):
            for piece in group if is_large else [b"".join(group)]:
                self.link.sendall(piece)

    def receive(self) -> tuple[int, list[np.ndarray]]:
        """The arrays last until the next call."""
        operation, count = HEAD.unpack(self._read(HEAD.size))
        parts = list(PART.iter_unpack(self._read(count * PART.size)))
        lengths = [size * DTYPES[code].itemsize if code in DTYPES else self.limit + 1 for code, size in parts]
        if sum(lengths) > self.limit:
            raise ConnectionError("a frame is malformed, or larger than this run's can be")
        *starts, end = itertools.accumulate((length + -length % 8 for length in lengths), initial=0)
        if end > self._room.nbytes:
            self._room = np.empty(end // 4, np.int64)
        arrays = [
            np.frombuffer(self._room, DTYPES[code], size, at) for (code, size), at in zip(parts, starts, strict=True)
        ]
        for array in arrays:
            if self.reader.readinto(array.data) != array.nbytes:
                raise ConnectionError("the connection was closed")
        return operation, arrays

    def _read(self, size: int) -> bytes:
        if len(data := self.reader.read(size)) < size:
            raise ConnectionError("the connection was closed")
        return data

    def close(self) -> None:
        """Also ends a send or a receive in another thread."""
        with contextlib.suppress(OSError):
            self.link.shutdown(socket.SHUT_RDWR)
        self.link.close()
