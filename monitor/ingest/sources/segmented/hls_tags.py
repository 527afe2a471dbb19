"""The syntax that master and media playlists share (RFC 8216, section 4)."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

from monitor.errors import UserError
from monitor.ingest.sources.http_client import Document

_ATTRIBUTE = re.compile(r'([A-Z0-9-]+)=(?:"([^"]*)"|([^,]*))')
_VARIABLE = re.compile(r"\{\$([\w-]+)\}")


class TagReader:
    """Yields each tag with its value, after variable substitution. A URI line has the tag ""."""

    def __init__(self, document: Document, master_variables: Mapping[str, str] = {}) -> None:
        if not document.text.startswith("#EXTM3U"):
            raise UserError("the HLS playlist does not start with #EXTM3U")
        self.variables: dict[str, str] = {}
        self._document, self._master_variables = document, master_variables

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for line in filter(None, map(str.strip, self._document.text.splitlines())):
            tag, value = line.partition(":")[::2] if line[0] == "#" else ("", line)
            if tag == "#EXT-X-DEFINE":
                self._define_variable(parse_attributes(value))
            elif not tag or tag.startswith("#EXT-X-"):
                yield tag, _VARIABLE.sub(lambda match: self.variables[match[1]], value)
            else:
                yield tag, value

    def _define_variable(self, attributes: Mapping[str, str]) -> None:
        if name := attributes.get("IMPORT"):
            self.variables[name] = self._master_variables[name]
        elif name := attributes.get("QUERYPARAM"):
            self.variables[name] = dict(parse_qsl(urlsplit(self._document.url).query))[name]
        else:
            self.variables[attributes["NAME"]] = attributes["VALUE"]


def parse_attributes(text: str) -> dict[str, str]:
    return {name: quoted or plain for name, quoted, plain in _ATTRIBUTE.findall(text)}


@contextmanager
def translate_parse_errors() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"the HLS playlist is malformed: {error} is not defined") from error
    except (ValueError, OverflowError) as error:
        raise UserError("the HLS playlist is malformed") from error
