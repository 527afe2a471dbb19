"""Constraints between keys that are each valid alone."""

from collections.abc import Iterator

from monitor.config.document import ConfigError, Node
from monitor.config.models import Config
from monitor.config.values import Address

type _Conflicts = Iterator[tuple[tuple[str | int, ...], str]]
"""The key path and the cause of each."""


def find_conflicts(config: Config, root: Node, is_serving: bool) -> list[ConfigError]:
    conflicts = [*_find_duplicate_ids(config, root), *_find_missing_dependencies(config)]
    conflicts += _find_unsafe_listeners(config) if is_serving else ()
    return [ConfigError(root.find_line(*key_path), cause) for key_path, cause in conflicts]


def _find_duplicate_ids(config: Config, root: Node) -> _Conflicts:
    for section in ("channels", "watchlist"):
        first_indices: dict[str, int] = {}
        for index, item in enumerate(getattr(config, section)):
            if item.id and first_indices.setdefault(item.id, index) != index:
                line = root.find_line(section, first_indices[item.id], "id")
                yield (section, index, "id"), f"the id '{item.id}' is already used on line {line}"


def _find_missing_dependencies(config: Config) -> _Conflicts:
    for index, channel in enumerate(config.channels):
        if channel.semantic and not config.folksonomy:
            yield ("channels", index, "semantic"), "'semantic' needs 'folksonomy' at the top level"
    if config.semantic_model and not config.folksonomy:
        yield ("semantic_model",), "'semantic_model' needs 'folksonomy'"


def _find_unsafe_listeners(config: Config) -> _Conflicts:
    zeromq = config.zeromq
    if zeromq.client_keys and not zeromq.secret_key:
        yield ("zeromq", "client_keys"), "'client_keys' needs 'secret_key'"
    for key, endpoint in (("publish", zeromq.publish), ("replay", zeromq.replay)):
        address = endpoint.removeprefix("tcp://")
        is_local = address == endpoint or Address.parse(address).is_loopback
        if not (is_local or (zeromq.secret_key and zeromq.client_keys)):
            yield ("zeromq", key), f"{key}: beyond loopback it needs 'secret_key' and 'client_keys'"
        if address == str(config.http):
            yield ("zeromq", key), f"{key}: 'http' has the same address"
    if zeromq.publish == zeromq.replay:
        yield ("zeromq", "replay"), "'publish' and 'replay' have the same address"
    if not (config.http.is_loopback or config.http_token):
        yield ("http",), "http: beyond loopback it needs 'http_token'"
    if config.http_editor_token and config.http_editor_token == config.http_token:
        yield ("http_editor_token",), "'http_editor_token' must differ from 'http_token'"
