"""YAML text as plain data, read as people mean it: `1e-3` is a number, `no` is a word, and no key comes twice."""

import re
from typing import Any

import yaml

from trainer.errors import InputError

Key = tuple[str, ...]

MAX_DEPTH = 20
MAX_VALUES = 100_000  # counted after aliases are expanded
# Names, labels and paths stay as written under these keys; the schema turns text into a number where it wants one.
TEXT_KEYS = [("name",), ("output",), ("data",), ("model", "file"), ("model", "init_from")]
PASTED_SPACES = re.compile(r"(?m)(?:^|(?<=[-:,]))[ \xa0]+")  # web pages keep their layout with no-break spaces
INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,40}(?<!_)")
FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class _Loader(yaml.BaseLoader):
    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level > MAX_DEPTH:  # the scanner takes quadratic time over open brackets
            raise RecursionError
        super().fetch_flow_collection_start(token)


class Dumper(yaml.SafeDumper):
    """Also quotes the text that `Document` would read as a number or a truth value."""


Dumper.add_implicit_resolver("!ambiguous", re.compile(rf"(?i)({INTEGER.pattern}|{FLOAT.pattern}|true|false)$"), None)


class Document:
    """The value of a YAML text that belongs at `key`, and the line that each key under it is on."""

    def __init__(self, text: str, origin: str, key: Key = ()) -> None:
        self.origin = origin
        self.lines: dict[Key, int] = {}
        self._values = 0
        try:
            root = yaml.compose(PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text), _Loader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            raise self._error(mark.line + 1 if mark else 1, _syntax(error)) from None
        except yaml.YAMLError:
            raise InputError(f"{origin}: this is not a YAML text; it holds control characters.") from None
        except RecursionError:
            raise InputError(f"{origin}: nested more than {MAX_DEPTH} deep.") from None
        self.value: Any = None if root is None else self._plain(root, key, 0)

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.origin}, line {line}: {problem}.")

    def _plain(self, node: yaml.Node, key: Key, depth: int) -> Any:
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._error(
                node.start_mark.line + 1, f"nested more than {MAX_DEPTH} deep, or over {MAX_VALUES:,} values"
            )
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _scalar(node.value, key)
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*key, str(place)), depth + 1) for place, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name, str):
                raise self._error(line, "a key must be plain text; put it in quotes")
            if name == "<<" and not name_node.style and isinstance(value, yaml.MappingNode):
                merged |= self._plain(value, key, depth + 1)
                continue
            if name in own:
                raise self._error(
                    line, f"{'.'.join((*key, name))} is set twice, first on line {self.lines[*key, name]}"
                )
            self.lines[*key, name] = line
            own[name] = self._plain(value, (*key, name), depth + 1)
        return merged | own


def _scalar(text: str, key: Key) -> Any:
    if text in ("", "~", "null", "Null", "NULL"):
        return text if key[:2] == ("data", "missing") and text else None
    if any(key[: len(prefix)] == prefix for prefix in TEXT_KEYS):
        return text
    if INTEGER.fullmatch(text) and "__" not in text:
        return int(text)
    if FLOAT.fullmatch(text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _syntax(error: yaml.MarkedYAMLError) -> str:
    problem = str(error.problem)
    if "'\\t'" in problem:
        return "YAML allows no tabs here; use spaces"
    if "escape" in problem:
        return "a backslash starts an escape inside double quotes; use single quotes"
    if "another document" in problem:
        return "a config is one YAML document; remove the `---`"
    return f"not valid YAML: {problem}. Check the indentation, and quote text that holds any of : * # , [ {{ %"
