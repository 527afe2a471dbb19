"""Parse YAML into strings, lists and mappings with line numbers.

YAML's own typing would make `NO` false and `1.10` into 1.1, so scalars stay strings.
"""

from collections.abc import Iterator
from typing import NamedTuple

import yaml

MAX_FILE_BYTES = 16_000_000
MAX_DEPTH = 16

_TOO_LARGE = f"the file is larger than {MAX_FILE_BYTES // 10**6} MB"
_STANDARD_TAG = "tag:yaml.org,2002:"
_HINTS = {
    "tab character": "indent with spaces",
    "cannot start any token": "indent with spaces, and quote a value that starts with @, ` or %",
    "mapping values are not allowed": "check the indentation, and quote a value that contains ': '",
    "expected key": "check the indentation",
    "expected '-'": "check the indentation",
    "expected ':'": "write 'key: value', with a space after the colon",
    "expected ','": "close the bracket, and quote a value that contains punctuation",
    "end of stream": "a quote is not closed",
    "sequence entries are not allowed": "start each '- ' on a line of its own",
    "alphabetic or numeric": "quote a value that starts with * or &",
    "escape": "use single quotes around a value with backslashes",
    "hexdecimal": "use single quotes around a value with backslashes",
    "UTF-": "save the file as UTF-8",
}
_PASTE_ARTEFACTS = {
    "\N{NO-BREAK SPACE}": "a no-break space, which YAML does not take for a space",
    "\N{LEFT DOUBLE QUOTATION MARK}": "curly quotes, which YAML does not take for quotes",
    "```": "a Markdown fence, which is not YAML",
}


class ConfigError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line

    def describe(self, lines: list[bytes]) -> str:
        """Also name any rich-text character on the error's line, or on the previous one."""
        for number in (self.line, self.line - 1):
            for marker, name in _PASTE_ARTEFACTS.items():
                if marker.encode() in b"".join(lines[number - 1 : number]):
                    return f"{self.line}: {self}; line {number} contains {name}"
        return f"{self.line}: {self}"


class Node(NamedTuple):
    line: int
    value: str | list[Node] | dict[str, Node]
    size: int
    """A lower bound on its length in bytes, with aliases expanded."""

    @property
    def is_blank(self) -> bool:
        """An empty scalar without quotes."""
        return self.size == 1

    def find_line(self, *key_path: str | int) -> int:
        """Return the line of the value at `key_path`, or of its nearest existing ancestor."""
        node: Node = self
        for key in key_path:
            if isinstance(node.value, dict) and isinstance(key, str):
                node = node.value.get(key, node._replace(value=""))
            elif isinstance(node.value, list) and isinstance(key, int):
                node = node.value[key]
        return node.line


def parse_document(data: bytes) -> Node:
    """Raises `ConfigError`, which quotes only keys, as values may contain passwords."""
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(1, _TOO_LARGE)
    try:
        events = yaml.parse(data, yaml.CBaseLoader)
        documents = (
            _Composer(events).compose_node(next(events), depth=0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        )
        non_empty = (document for document in documents if document.value != "")
        root, second = next(non_empty, None), next(non_empty, None)
    except yaml.MarkedYAMLError as error:
        # An open quote or a missing colon is noticed only on a later line.
        is_unterminated = "scanning a quoted" in f"{error.context}" or "':'" in f"{error.problem}"
        mark = error.context_mark if is_unterminated else error.problem_mark
        raise _build_syntax_error(mark.line + 1 if mark else 1, f"{error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise _build_syntax_error(data.count(b"\n", 0, error.position) + 1, error.reason) from None
    if root is None:
        raise ConfigError(1, "the file is empty; it needs 'channels' and 'watchlist'")
    if second:
        raise ConfigError(second.line, "a second document follows '---'; only one is allowed")
    return root


def _build_syntax_error(line: int, problem: str) -> ConfigError:
    hint = next((f" ({hint})" for marker, hint in _HINTS.items() if marker in problem), "")
    return ConfigError(line, f"not valid YAML: {problem}{hint}")


def describe_key(key: str) -> str:
    """A stray colon or comma can make a key out of a password, so only plain words are shown."""
    return f"key {key!r}" if len(key) <= 40 and not set(key) & set(":@/=") else "key"


class _Composer:
    """`yaml.compose` has no limit on depth, and crashes the interpreter on a deep file."""

    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str, Node] = {}

    def compose_node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ConfigError(line, "unknown alias; quote a value that starts with '*'")
            return self._anchors[event.anchor]
        if (tag := getattr(event, "tag", None)) and not tag.startswith(_STANDARD_TAG):
            raise ConfigError(line, "unknown tag; quote a value that starts with '!'")
        if depth > MAX_DEPTH:
            raise ConfigError(line, f"nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.ScalarEvent):
            node = Node(line, event.value.strip(), len(event.value) + (3 if event.style else 1))
        else:
            children, size = [], 2
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                children.append(self.compose_node(inner, depth + 1))
                if (size := size + children[-1].size) > MAX_FILE_BYTES:
                    raise ConfigError(line, f"with its aliases expanded, {_TOO_LARGE}")
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Node(line, children if is_list else _build_mapping(children), size)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node


def _build_mapping(children: list[Node]) -> dict[str, Node]:
    """Each value gets the line number of its key."""
    entries: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise ConfigError(key.line, "a key must be text; quote a value that starts with { or [")
        if first := entries.get(key.value):
            raise ConfigError(
                key.line, f"{describe_key(key.value)} is already on line {first.line}"
            )
        entries[key.value] = value if value.line == key.line else value._replace(line=key.line)
    if merged := entries.pop("<<", None):
        for base in merged.value if isinstance(merged.value, list) else [merged]:
            if not isinstance(base.value, dict):
                raise ConfigError(merged.line, "'<<' takes a mapping, or a list of them")
            entries |= {key: node for key, node in base.value.items() if key not in entries}
    return entries
