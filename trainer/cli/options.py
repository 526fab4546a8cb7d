"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Override = Annotated[str, Parameter(name="KEY=VALUE", help="A config key and its value in YAML: training.epochs=3.")]
Data = str | Path  # arrives as text, which keeps the slashes of s3://, and completes as a path
Json = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
Address = Annotated[
    str | None,
    Parameter(help="The cluster, such as http://head:8265. Default: RAY_ADDRESS, or that of `shardgrad up`."),
]
InPlace = Annotated[bool, Parameter(help="Ship no files: the config's paths, `output` too, are the cluster's own.")]
OUTPUT = Parameter(name=["--output", "-o"])
