"""From paths, globs, folders and S3 addresses to the files that they name."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import pyarrow as pa

from trainer.config.data import IN_MEMORY
from trainer.errors import InputError

NOT_DATA = re.compile(r"(^|/)([._]|~\$|(readme|licen[cs]e)(\.(txt|rst|html))?$)|\.(crc|md|ya?ml)$", re.IGNORECASE)
PARTITION = re.compile(r"([^/=]+)=([^/]*)/")


@dataclass(frozen=True)
class File:
    name: str
    size: int
    version: tuple[int, ...]  # changes when the content does
    partition: tuple[tuple[str, str], ...] = ()  # from folders named COLUMN=VALUE

    def open(self) -> pa.NativeFile:
        if self.name.startswith("s3://"):
            return s3_files(self.name.split("/")[2]).open_input_file(self.name.removeprefix("s3://"))
        return pa.OSFile(self.name)


def find_files(paths: Iterable[str | os.PathLike[str]]) -> list[File]:
    files = []
    for path in map(str, paths):
        if path == IN_MEMORY:
            raise InputError(
                "This run was given a data frame, which is not saved with it. To resume it, save the same rows as a "
                "file and name that, as in data.train=rows.parquet."
            )
        if "://" in path and not path.startswith("s3://"):
            raise InputError(f"Cannot read {path}: only local paths and s3:// addresses work. Download it first.")
        try:
            found = _on_s3(path) if path.startswith("s3://") else _on_disk(path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
        if not found:
            raise InputError(f"There is no data file at {path}.")
        files += sorted(found, key=lambda file: file.name)
    return [file for file in files if file.size] or files[:1]  # Spark writes empty parts


def _on_disk(path: str) -> list[File]:
    fixed = path if os.path.exists(path) else re.split(r"[*?[]", path)[0]
    files = []
    for match in [Path(path)] if fixed == path else map(Path, glob.glob(path, recursive=True)):
        if match.is_dir():
            members = [each for each in match.rglob("*") if not NOT_DATA.search(str(each.relative_to(match)))]
        elif fixed == path and match.exists() and not match.is_file():
            raise InputError(f"{path} is a pipe or a device. Data is read more than once, so save it as a file first.")
        else:
            members = [match] if fixed == path or not NOT_DATA.search(match.name) else []
        for member in filter(Path.is_file, members):
            stat = member.stat()
            version = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
            files.append(File(str(member), stat.st_size, version, _partition(str(member), fixed)))
    return list(dict.fromkeys(files))


def _on_s3(address: str) -> list[File]:
    from pyarrow.fs import FileSelector

    path = address.removeprefix("s3://").rstrip("/")
    system, fixed = s3_files(path.split("/")[0]), re.split(r"[*?[]", path)[0]
    folder = path if fixed == path else fixed.rpartition("/")[0]
    if (info := system.get_file_info(folder)).is_file:
        infos = [info]
    else:
        infos = [
            info
            for info in system.get_file_info(FileSelector(folder, allow_not_found=True, recursive=True))
            if info.is_file
            and not NOT_DATA.search(info.path.removeprefix(folder))
            and (fixed == path or fnmatchcase(info.path, path))
        ]
    return [File(f"s3://{info.path}", info.size, (info.mtime_ns,), _partition(info.path, fixed)) for info in infos]


def _partition(path: str, fixed: str) -> tuple[tuple[str, str], ...]:
    """Only folders from the one that the user named downwards count."""
    return () if path == fixed else tuple(PARTITION.findall(path, len(fixed.rpartition("/")[0])))


def s3_files(bucket: str) -> "pa.fs.S3FileSystem":
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return _connect(bucket, endpoint, os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"))


@cache
def _connect(bucket: str, endpoint: str | None, region: str | None) -> "pa.fs.S3FileSystem":
    from pyarrow.fs import S3FileSystem, resolve_s3_region

    # Only Amazon is asked where a bucket is, and only if the bucket is at Amazon.
    region = region or ("us-east-1" if endpoint else resolve_s3_region(bucket))
    return S3FileSystem(region=region, endpoint_override=endpoint)
