"""Environment variables, and passwords in URLs."""

import os
import re
from urllib.parse import quote, unquote

_VARIABLE = re.compile(r"\$\{([^${}]*)\}")
_SECRET_NAME = re.compile(r"PASS|PW|KEY|TOKEN|SECRET|AUTH", re.IGNORECASE)
_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*://)(.*)", re.DOTALL)
_HOST = re.compile(r"(\[[\w:.%]+\]|[^\s:@/?#\[\]]*)(:[0-9]{1,5})?([/?#]|$)")
_STRAY_PERCENT = re.compile(r"%(?![0-9a-fA-F]{2})")


class UnsetVariableError(ValueError):
    """A `${NAME}` is unset or empty."""


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


class VariableExpander:
    """Expands `${NAME}`, and collects in `secrets` the values to redact."""

    def __init__(self) -> None:
        self.secrets: list[str] = []

    def expand_text(self, template: str) -> str:
        return _VARIABLE.sub(self._read_variable, template)

    def expand_url(self, template: str) -> str:
        """As `expand_text`, and percent-encode a URL's user and password."""
        if is_url(template):
            return self._encode_url(template, expand=True)
        text = self.expand_text(template)
        if is_url(text):
            text = self._encode_url(text, expand=False)
            self.secrets.append(text)  # A URL from a variable may be secret in any part.
        return text

    def _encode_url(self, url: str, expand: bool) -> str:
        expand_location = self.expand_text if expand else str
        scheme, _, rest = url.partition("://")
        login, location = _split_login(rest)
        location = expand_location(location)
        if not _HOST.match(location):
            raise ValueError("expected a URL with HOST or HOST:PORT; quote it if it contains ' #'")
        if login is None:
            return f"{scheme.lower()}://{location}"
        if expand and _VARIABLE.fullmatch(login):  # It may contain both user and password.
            login, expand = self.expand_text(login).replace("%", "%25"), False
        user, colon, password = login.partition(":")
        user, password = (self._quote_credential(part, expand) for part in (user, password))
        if password:
            self.secrets.append(unquote(password))
        return f"{scheme.lower()}://{user}{colon}{password}@{location}"

    def _quote_credential(self, template: str, expand: bool) -> str:
        """Preserve the escapes in `template`. A variable's value is literal."""
        template = _STRAY_PERCENT.sub("%25", template)
        if expand:
            template = _VARIABLE.sub(
                lambda name: self._read_variable(name).replace("%", "%25"), template
            )
        return quote(template, safe="%", errors="surrogateescape")

    def _read_variable(self, variable: re.Match[str]) -> str:
        name = variable[1]
        if not (name.isascii() and name.isidentifier()):
            raise ValueError("write a variable as ${NAME}, in letters, digits and '_'")
        if not (value := os.environ.get(name, "").rstrip("\r\n")):
            raise UnsetVariableError(f"the environment variable {name} is not set")
        if _SECRET_NAME.search(name) or is_url(value):
            self.secrets.append(value)
        return value


def _split_login(rest: str) -> tuple[str | None, str]:
    """A password may contain any character, so it ends at the last `@`, if it begins at all.

    `me:12/34@host` is a login, and `cdn.example:80/a@b` is not, as only a host has a dot.
    """
    host = _HOST.match(_VARIABLE.sub("0", rest))
    if "@" not in rest or (host and (not host[2] or set(host[1]) & set(".["))):
        return None, rest
    login, _, location = rest.rpartition("@")
    return login, location
