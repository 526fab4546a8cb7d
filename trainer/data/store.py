"""Encoded rows on disk: a flat file for each array, appended to once and then memory-mapped."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from trainer.data.rows import Bags, Rows
from trainer.errors import InputError

Arrays = dict[str, tuple[str, list[int]]]  # the dtype and shape in each file


@dataclass(frozen=True)
class StoredRows:
    """A small handle that any process on this host can open."""

    folder: Path
    arrays: Arrays
    bags: list[str]
    lease: object = field(default=None, compare=False, repr=False)  # keeps the cache from evicting the folder

    def __len__(self) -> int:
        return self.arrays["numbers"][1][0]

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredRows, (self.folder, self.arrays, self.bags)

    def open(self) -> Rows:
        bags = {
            name: Bags(*(self._map(f"{part}-{place}") for part in Bags._fields)) for place, name in enumerate(self.bags)
        }
        weight = self._map("weight") if "weight" in self.arrays else None
        return Rows(self._map("numbers"), self._map("categories"), bags, self._map("target"), weight)

    def _map(self, name: str) -> np.ndarray:
        dtype, shape = self.arrays[name]
        if 0 in shape:
            return np.empty(shape, dtype)
        return np.asarray(np.memmap(self.folder / name, dtype, "r", shape=tuple(shape)))


class RowWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.rows = 0
        self.arrays: Arrays = {}
        self.checksums: dict[str, int] = {}

    def append(self, rows: Rows) -> None:
        for name in ("numbers", "categories", "target", "weight"):
            if (array := getattr(rows, name)) is not None:
                self._append(name, array)
        for place, bags in enumerate(rows.bags.values()):
            written = self.arrays.get(f"indices-{place}")
            self._append(f"offsets-{place}", bags.offsets[1:] + written[1][0] if written else bags.offsets)
            self._append(f"indices-{place}", bags.indices)
            self._append(f"values-{place}", bags.values)
        self.rows += len(rows)

    def _append(self, name: str, array: np.ndarray) -> None:
        content = array.reshape(-1).view(np.uint8).data
        try:
            with (self.folder / name).open("ab") as file:
                file.write(content)
        except OSError as error:
            raise InputError(
                f"Cannot write encoded rows to {self.folder}: {error.strerror}. Set SHARDGRAD_CACHE to another folder."
            ) from None
        self.arrays.setdefault(name, (array.dtype.name, [0, *array.shape[1:]]))[1][0] += len(array)
        self.checksums[name] = zlib.crc32(content, self.checksums.get(name, 0))
