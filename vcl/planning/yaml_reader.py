"""YAML as people mean it, with the line that each key came from."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from vcl.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_CHARACTERS = 10_000_000
MAX_DEPTH = 30
_LIMITS = f"{MAX_VALUES:,} values, {MAX_CHARACTERS:,} characters or {MAX_DEPTH} levels"
# PyYAML's own parser forgives slips such as `{a:[1]}`. libyaml's is ten times as fast.
_TYPED_BY_HAND = 20_000

_INTEGER = re.compile(r"[-+]?\d[\d_]*", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d[\d_]*+(\.\d*+)?|\.\d++)([eE][-+]?\d++)?", re.ASCII)
_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("null", "~", ""), None),
}
_INDENTATION = re.compile(r"^[ \t\u00a0]+(?=[^\s#])", re.MULTILINE)
# PyYAML takes only a plain space between tokens, and pasted text brings other blanks.
_OTHER_BLANKS = re.compile(r"\t|(?<=[:,-])\u00a0|\u00a0(?= ?$)", re.MULTILINE)


@dataclass(frozen=True)
class Origin:
    """Where a value was typed."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source

    def error(self, message: str) -> InputError:
        return InputError(f"{self}: {message}")


class Mapping(dict[str, Any]):
    """Keys keep the text that was typed, so a bundle named `no` or `1.0` keeps its name."""

    def __init__(self) -> None:
        super().__init__()
        self.origins: dict[str, Origin] = {}


def parse_scalar(text: str) -> Any:
    """Unlike YAML 1.1, `1e-4` is a number, `010` is ten, and `1:30` and dates are text."""
    if _INTEGER.fullmatch(text) and len(text) < 100:
        return int(text.replace("_", ""))
    if _FLOAT.fullmatch(text):
        return float(text.replace("_", ""))
    return _WORDS.get(text.lower(), text)


def read_yaml(text: str, source: str, *, numbered: bool = True) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(f"{source} is over {MAX_BYTES:,} bytes, the limit for a sweep file.")
    for indentation in _INDENTATION.finditer(text):
        if indentation.group().strip(" "):
            kind = "a tab" if "\t" in indentation.group() else "a no-break space"
            line = text.count("\n", 0, indentation.start()) + 1
            raise Origin(source, line).error(f"this line is indented with {kind}. Use spaces.")
    try:
        root = _compose(_OTHER_BLANKS.sub(" ", text))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        origin = Origin(source, mark.line + 1 if mark and numbered else None)
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise origin.error(f"this is not valid YAML: {cause}.") from error
    except (RecursionError, _TooLarge) as error:
        raise InputError(f"{source} passes the limit of {_LIMITS}.") from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is not YAML: {str(error).splitlines()[0]}.") from error
    return None if root is None else _Builder(source, numbered).build(root, 0, 0)


class _TooLarge(Exception):
    pass


def _compose(text: str) -> yaml.Node | None:
    if len(text) < _TYPED_BY_HAND:
        return yaml.compose(text, Loader=yaml.SafeLoader)
    # libyaml's composer has no bound on its recursion, so the size is checked first.
    depth = nodes = 0
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        nodes += isinstance(event, yaml.NodeEvent)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH + 1 or nodes > 2 * MAX_VALUES:  # A value may have a key.
            raise _TooLarge
    return yaml.compose(text, Loader=yaml.CSafeLoader)


class _Builder:
    def __init__(self, source: str, numbered: bool) -> None:
        self.source = source
        self.numbered = numbered
        self.values = self.characters = 0

    def build(self, node: yaml.Node, depth: int, key_length: int) -> Any:
        """A value counts with all the keys above it, since a sweep joins them to one dotted key."""
        self.values += 1
        self.characters += key_length + (len(node.value) if isinstance(node.value, str) else 0)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS or depth > MAX_DEPTH:
            raise self._origin(node).error(
                f"with its aliases expanded, the file passes the limit of {_LIMITS}."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth, key_length)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1, key_length) for item in node.value]
        assert isinstance(node, yaml.ScalarNode)
        return node.value if node.style else parse_scalar(node.value)

    def _mapping(self, node: yaml.MappingNode, depth: int, key_length: int) -> Mapping:
        mapping, merged = Mapping(), []
        for key_node, value_node in node.value:
            key, origin = key_node.value, self._origin(key_node)
            if not isinstance(key, str):
                raise origin.error("a key must be a name, not a list or a mapping.")
            if key in mapping:
                raise origin.error(f"{key} is given twice, first at {mapping.origins[key]}.")
            if node.flow_style and value_node.value == "" and not value_node.style:
                raise origin.error(f"{key} has no value. {_advice_for_lone_key(key)}")
            value = self.build(value_node, depth + 1, key_length + len(key))
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
            else:
                mapping[key], mapping.origins[key] = value, origin
        for other in merged:
            if not isinstance(other, Mapping):
                raise self._origin(node).error("<< can only merge mappings.")
            for key in other:
                mapping.setdefault(key, other[key])
                mapping.origins.setdefault(key, other.origins[key])
        return mapping

    def _origin(self, node: yaml.Node) -> Origin:
        return Origin(self.source, node.start_mark.line + 1 if self.numbered else None)


def _advice_for_lone_key(key: str) -> str:
    """YAML would read `{frames:8}`, and the tail of `{episodes: 10,000}`, as a key set to null."""
    if ":" in key:
        return "Put a space after the colon."
    if key[:1].isdigit():
        return "Within braces a comma ends a value, so write numbers as 10000 and 0.5."
    return "Write KEY: VALUE, or put quotes around text that holds braces or commas."
