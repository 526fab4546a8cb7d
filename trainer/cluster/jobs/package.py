"""What travels with a job: its configs and the local files that they name, as one zip archive."""

import hashlib
import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from trainer.config import Config, dump
from trainer.data import check_sources
from trainer.data.read.files import find_files
from trainer.errors import InputError

MAX_BYTES = 95_000_000  # Ray takes 100 MiB
SHIPPED_KEYS = [("data", "train"), ("data", "validation"), ("data", "test"), ("model", "file"), ("model", "init_from")]


@dataclass(frozen=True)
class Package:
    digest: str  # of the content, so that a cluster stores the same package once
    archive: bytes  # the config with index i is i.yaml


def pack(configs: Sequence[Config], *, ship: bool, same_disk: bool) -> Package:
    """Paths stay as they are unless `ship`. On the `same_disk`, so do those of data that is too big to ship."""
    documents = [yaml.safe_load(dump(config)) for config in configs]
    names: dict[Path, str] = {}
    if ship:
        for config, document in zip(configs, documents, strict=True):
            _check(config, same_disk)
            for section, key in SHIPPED_KEYS:
                document[section][key] = _shipped(document[section][key], key, names)
            document["output"] = document["output"] if same_disk else None
    size = sum(path.stat().st_size for path in names)
    if size > MAX_BYTES:
        if same_disk:
            return pack(configs, ship=False, same_disk=True)
        raise InputError(
            f"The job's files hold {size / 1e6:,.0f} MB, and at most {MAX_BYTES / 1e6:.0f} MB can be shipped. Put the "
            "data at an s3:// URI, or on a disk that the cluster sees and give its path there with --in-place."
        )
    entries = {name: path.read_bytes() for path, name in names.items()}
    entries |= {f"{index}.yaml": yaml.safe_dump(each, sort_keys=False).encode() for index, each in enumerate(documents)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            # A bare ZipInfo has a fixed date, so equal content makes an equal archive.
            method = zipfile.ZIP_STORED if same_disk else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)
    return Package(hashlib.sha256(buffer.getbuffer()).hexdigest()[:32], buffer.getvalue())


def _check(config: Config, same_disk: bool) -> None:
    """Finds the mistakes that can be found here. The cluster may reach a bucket that this machine cannot."""
    if same_disk or "s3://" not in repr([config.data.train, config.data.validation, config.data.test]):
        check_sources(config.data)
    if config.model.file and not Path(config.model.file).is_file():
        raise InputError(f"model.file: there is no file {config.model.file}.")
    if same_disk and config.output and Path(config.output, "config.yaml").exists():
        raise InputError(f"{config.output} holds a run, which is never overwritten. Choose another `output`.")


def _shipped(value: Any, key: str, names: dict[Path, str]) -> Any:
    """The value of a key as the job sees it. Adds its files to `names`."""
    if not isinstance(value, str | list):
        return value
    if key == "file":
        return _add(Path(str(value)), (), names)
    if key == "init_from":
        files = sorted(path for path in Path(str(value)).iterdir() if path.is_file())
        folder = f"files/{hashlib.sha256(str(value).encode()).hexdigest()[:8]}"
        names |= {path: f"{folder}/{path.name}" for path in files}
        return folder
    paths = []
    for source in value if isinstance(value, list) else [value]:
        if source.startswith("s3://"):
            paths.append(source)
        else:
            paths += [_add(Path(file.name), file.partition, names) for file in find_files([source])]
    return paths


def _add(path: Path, partition: Sequence[tuple[str, str]], names: dict[Path, str]) -> str:
    """Each file gets a folder. Where folders named COLUMN=VALUE give columns, the job reads that folder."""
    name = names.setdefault(path, "/".join([f"files/{len(names)}", *map("=".join, partition), path.name]))
    return "/".join(name.split("/")[:2]) if partition else name
