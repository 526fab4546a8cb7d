"""The config's JSON Schema and reference page, both made from the one schema.

`python -m trainer.cli.reference docs` writes them.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainer.config import Config

INTRODUCTION = """\
# Config

<!-- Written by `python -m trainer.cli.reference docs`. Edit the schema in trainer/config/, not this page. -->

A config is one YAML file. Only `data.train` and `data.target` are required:

```yaml
data:
  train: churn.csv
  target: Churn
```

- Paths in the file are relative to the file. Paths on the command line are relative to the working directory.
- `KEY=VALUE` after the file's name overrides a key, and the value is YAML: `model.hidden=[64,32]`.
- An unknown or repeated key is an error. `1e-3` is a number, and `no` is a word.
- A run's `config.yaml` shows every default as it was settled.

For completion and checks in an editor that uses the YAML language server, save the [JSON Schema](config.schema.json)
with `shardgrad schema > config.schema.json`, and begin the config with:

```yaml
# yaml-language-server: $schema=config.schema.json
```
"""
TITLES = {"Feature": "data.features.COLUMN", "Split": "data.validation"}
KINDS = {"string": "text", "boolean": "true or false", "object": "mapping"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def json_schema() -> dict[str, Any]:
    """Also admits the shorthands that the config's validators expand."""
    schema = Config.model_json_schema()
    sections = schema["$defs"]
    feature = sections["DataConfig"]["properties"]["features"]
    feature["additionalProperties"] = {
        "anyOf": [{"enum": sections["Feature"]["properties"]["type"]["enum"]}, feature["additionalProperties"]]
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_lenient(schema), "title": "shardgrad config"}


def _lenient(schema: Any) -> Any:
    """A name may look like a number, one item needs no brackets, and a section may be empty."""
    if isinstance(schema, list):
        return [_lenient(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {("anyOf" if key == "oneOf" else key): _lenient(value) for key, value in schema.items() if key != "title"}
    if schema.get("type") == "string" and schema.keys().isdisjoint(("enum", "const")):
        schema["type"] = ["string", "number", "boolean"]
    elif schema.get("type") == "array" and "items" in schema and "type" in schema["items"]:
        item = schema["items"]["type"]
        schema["type"] = ["array", *(item if isinstance(item, list) else [item])]
    elif schema.get("type") == "object" and "required" not in schema:
        schema["type"] = ["object", "null"]
    return schema


def page() -> str:
    schema = Config.model_json_schema()
    sections, parts = schema["$defs"], [INTRODUCTION]
    top = {key: value for key, value in schema["properties"].items() if "$ref" not in value}
    parts.append(_table("Top level", "", schema | {"properties": top}))
    for key, value in schema["properties"].items():
        if "$ref" in value:
            parts.append(_table(f"`{key}`", value["description"], sections[value["$ref"].rpartition("/")[2]]))
            if key == "data":
                parts += [
                    _table(f"`{title}` as a mapping", "", sections[name], "###") for name, title in TITLES.items()
                ]
    return "\n".join(parts)


def _table(title: str, text: str, section: dict[str, Any], level: str = "##") -> str:
    required = section.get("required", [])
    lines = [
        f"{level} {title}",
        "",
        *([text, ""] if text else []),
        "| key | values | default | meaning |",
        "|---|---|---|---|",
    ]
    for key, field in sorted(section["properties"].items(), key=lambda item: item[0] not in required):
        given = field.get("default")
        default = "" if given in (None, []) else f"`{given if isinstance(given, str) else json.dumps(given)}`"
        cells = [f"`{key}`", " or ".join(dict.fromkeys(_values(field))), "required" if key in required else default]
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in [*cells, field["description"]]) + " |")
    return "\n".join(lines) + "\n"


def _values(field: dict[str, Any]) -> Iterator[str]:
    if members := field.get("anyOf") or field.get("oneOf"):
        for member in members:
            yield from _values(member)
    elif "enum" in field or "const" in field:
        yield ", ".join(f"`{value}`" for value in field.get("enum") or [field["const"]])
    elif (kind := field.get("type", "object")) == "array":
        yield "list"
    elif kind != "null":
        bounds = [f"{sign} {field[name]:g}" for name, sign in BOUNDS.items() if abs(field.get(name, 1e9)) < 1e6]
        yield f"{KINDS.get(kind, kind)} {', '.join(bounds)}".strip()


def generated() -> dict[str, str]:
    return {"config.md": page(), "config.schema.json": json.dumps(json_schema(), indent=2) + "\n"}


if __name__ == "__main__":
    for name, content in generated().items():
        Path(sys.argv[1], name).write_text(content, encoding="utf-8")
