"""Load monitor.yaml, and report the line and cause of each error."""

import difflib
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from monitor.config import models
from monitor.config.credentials import UnsetVariableError, VariableExpander, is_url
from monitor.config.document import MAX_FILE_BYTES, ConfigError, Node, describe_key, parse_document
from monitor.config.models import MAX_CLIP_COUNT, Config, Section
from monitor.config.rules import find_conflicts
from monitor.config.values import FALSE_LITERALS, is_curve_key
from monitor.errors import UserError
from monitor.logs import redact_secrets, register_secrets

_MAX_SHOWN_ERROR_COUNT = 10
_MAX_ERROR_COUNT = 1000
_SET_BY_LOADER = {"secrets", "origin"}
_NULL_LITERALS = ("~", "null", "Null", "NULL")
_MALFORMED_URL = re.compile(r"^\W*\w+(:[/\\]|//)|:.*@")
_CAUSES = {
    "bool_parsing": "expected true or false",
    "float_parsing": "expected a number",
    "int_parsing": "expected a whole number",
    "int_parsing_size": "is too large",
    "finite_number": "is too large",
    "too_short": "has no value",
}

type _Reader = Callable[[Node], Any]


def load_config(path: Path, *, credentials: bool = True) -> Config:
    """Raises `UserError`.

    With `credentials=False`, for a command that opens no source and serves nothing, a secret whose
    variable is unset stays unexpanded.
    """
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: cannot read the configuration: {error.strerror}") from None
    loader = _Loader(path, credentials)
    if config := loader.load_document(data):
        return config
    errors = sorted(loader.errors, key=lambda error: error.line)
    source_lines = data.splitlines()
    lines = list(dict.fromkeys(f"{path}:{error.describe(source_lines)}" for error in errors))
    if (omitted_count := len(lines) - _MAX_SHOWN_ERROR_COUNT) > 0:
        lines[_MAX_SHOWN_ERROR_COUNT:] = [f"and {omitted_count} more"]
    raise UserError(redact_secrets("\n".join(lines)))


class _Loader:
    """Checks structure and keys, and expands variables. The models validate the values."""

    def __init__(self, path: Path, credentials: bool) -> None:
        self.errors: list[ConfigError] = []
        self._path = path
        self._directory = path.absolute().parent
        self._credentials = credentials

    def load_document(self, data: bytes) -> Config | None:
        try:
            root = parse_document(data)
            fields = self._read_config(root)
            if self.errors:
                return None
            config = Config.model_validate(fields, context={"directory": self._directory})
            self.errors += find_conflicts(config, root, self._credentials)
            return None if self.errors else config
        except ConfigError as error:
            self.errors.append(error)
        except ValidationError as validation_error:
            self.errors += _convert_errors(validation_error, root)
        return None

    def _read_config(self, root: Node) -> dict[str, Any]:
        return self._read_section(
            root,
            Config,
            channels=lambda node: self._read_list(node, self._read_channel),
            watchlist=lambda node: self._read_list(node, self._read_entry),
            zeromq=self._read_zeromq,
            evidence=self._read_evidence,
            plans=self._read_plans,
            http_token=self._read_token,
            http_editor_token=self._read_token,
            ray=self._read_secret,
        )

    def _read_channel(self, node: Node) -> dict[str, Any]:
        expander = VariableExpander()
        read_url = partial(self._read_secret, expand=expander.expand_url)

        def read_command(words: Node) -> list[str]:
            if isinstance(words.value, str):
                return [read_url(words._replace(value=word)) for word in shlex.split(words.value)]
            return self._read_list(words, read_url)

        def read_source(source: Node) -> str:
            text = read_url(source)
            has_command = isinstance(node.value, dict) and "ffmpeg" in node.value
            if is_url(text) or has_command or text.startswith("${"):
                return text
            if _MALFORMED_URL.search(text) and not text.startswith(("/", "./")):
                raise ValueError("expected a path, or a URL that starts like rtsp://")
            return str(self._directory / os.path.expanduser(text))  # noqa: PTH111, never raises

        readers = {"source": read_source, "ffmpeg": read_command, "options": self._read_options}
        fields = self._read_section(node, models.Channel, **readers)
        register_secrets(*expander.secrets)
        return fields | {"secrets": list(dict.fromkeys(expander.secrets))}

    def _read_options(self, node: Node) -> dict[str, Any]:
        keys = get_args(models.SourceOption)
        return self._read_fields(node, dict.fromkeys(keys, _read_expanded_text))

    def _read_entry(self, node: Node) -> dict[str, Any]:
        def read_tracks(tracks: Node) -> list[str]:
            is_scalar = isinstance(tracks.value, str)
            return [_read_text(tracks)] if is_scalar else self._read_list(tracks, _read_text)

        readers: dict[str, _Reader] = {"labels": _read_labels, "tracks": read_tracks}
        fields = self._read_section(node, models.WatchlistEntry, **readers)
        return fields | {"origin": f"{self._path}:{node.line}"}

    def _read_evidence(self, node: Node) -> dict[str, Any] | None:
        if isinstance(node.value, str) and node.value.lower() in FALSE_LITERALS:
            return None
        if isinstance(node.value, str) and node.value.lower() in ("true", "yes", "on"):
            return {}
        return self._read_section(node, models.EvidenceSettings)

    def _read_plans(self, node: Node) -> dict[str, Any]:
        if isinstance(node.value, str):
            return {"folder": _read_expanded_text(node)}
        return self._read_section(node, models.PlanSettings)

    def _read_zeromq(self, node: Node) -> dict[str, Any]:
        read_keys = partial(self._read_list, read=_read_text)
        readers: dict[str, _Reader] = {"secret_key": self._read_key, "client_keys": read_keys}
        return self._read_section(node, models.ZeroMQ, **readers)

    def _read_key(self, node: Node) -> str | None:
        text = _read_text(node)
        if is_curve_key(text) and not re.fullmatch(r"\$\{\w+\}", text):
            register_secrets(text)
            return text
        key = self._read_token(node)
        return None if key == text and key.startswith("${") else key

    def _read_token(self, node: Node) -> str:
        register_secrets(token := self._read_secret(node))
        return token

    def _read_secret(self, node: Node, expand: Callable[[str], str] | None = None) -> str:
        with suppress(*([] if self._credentials else [UnsetVariableError])):
            return (expand or VariableExpander().expand_text)(_read_text(node))
        return _read_text(node)

    def _read_section(self, node: Node, model: type[Section], **readers: _Reader) -> dict[str, Any]:
        return self._read_fields(node, _get_default_readers(model) | readers)

    def _read_fields(self, node: Node, readers: dict[str, _Reader]) -> dict[str, Any]:
        if not isinstance(node.value, dict):
            if node.value == "":
                return {}
            cause = f"expected keys such as '{next(iter(readers))}: ...', a space after each colon"
            raise ConfigError(node.line, cause)
        fields = {}
        for key, child in node.value.items():
            try:
                if key not in readers:
                    raise ConfigError(child.line, _describe_unknown_key(key, list(readers)))
                if key == "id" or child.value not in _NULL_LITERALS:
                    fields[key] = readers[key](child)
            except ValueError as error:
                self.errors.append(ConfigError(child.line, f"{key}: {error}"))
            except ConfigError as error:
                self.errors.append(error)
            if len(self.errors) > _MAX_ERROR_COUNT:
                break
        return fields

    def _read_list(self, node: Node, read: _Reader) -> list[Any]:
        if node.value == "":
            return []
        if not isinstance(node.value, list):
            raise ValueError("expected a list, with '- ' before each item")
        if len(node.value) > MAX_CLIP_COUNT:
            raise ValueError(f"has {len(node.value):,} items, and the limit is {MAX_CLIP_COUNT:,}")
        return [read(item) for item in node.value if len(self.errors) <= _MAX_ERROR_COUNT]


@cache
def _get_default_readers(model: type[Section]) -> dict[str, _Reader]:
    """An id is published, so variables in it are not expanded."""
    return {
        str(field.validation_alias or name): _read_text if name == "id" else _read_expanded_text
        for name, field in model.model_fields.items()
        if name not in _SET_BY_LOADER
    }


def _read_text(node: Node) -> str:
    if not isinstance(node.value, str):
        raise ValueError("expected one value; quote it if it contains brackets or ': '")
    if not node.value:
        raise ValueError("has no value")
    if "\0" in node.value:
        raise ValueError("contains a NUL character")
    return node.value


def _read_expanded_text(node: Node) -> str:
    return VariableExpander().expand_text(_read_text(node))


def _read_labels(node: Node) -> dict[str, str]:
    if node.value == "":
        return {}
    if not isinstance(node.value, dict):
        raise ValueError("expected names and values, as in {advertiser: Cola}")
    labels = {}
    for name, label in node.value.items():
        if not isinstance(label.value, str):
            raise ConfigError(label.line, f"labels: {describe_key(name)} takes one value; quote it")
        # `{advertiser: Cola, Inc}` and `{advertiser:Cola}` are valid YAML, but not what was meant.
        if label.is_blank:
            raise ConfigError(
                label.line,
                f"labels: {describe_key(name)} has no value; put a space after its colon, "
                "quote a value that contains a comma, or write ''",
            )
        labels[name] = label.value
    return labels


def _describe_unknown_key(key: str, known: list[str]) -> str:
    if matches := difflib.get_close_matches(key[:40].lower(), known, n=1, cutoff=0.65):
        return f"unknown {describe_key(key)}; did you mean '{matches[0]}'?"
    return f"unknown {describe_key(key)}; the keys here are {', '.join(known)}"


def _convert_errors(validation_error: ValidationError, root: Node) -> Iterator[ConfigError]:
    for error in validation_error.errors(include_url=False, include_input=False):
        key = "tracks" if "tracks" in error["loc"] else error["loc"][-1]
        cause = error["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
        cause = _CAUSES.get(error["type"], cause)
        if error["type"] == "missing":
            cause = f"'{key}' is missing"
        elif isinstance(key, str):
            cause = f"{key}: {cause}"
        yield ConfigError(root.find_line(*error["loc"]), cause)
