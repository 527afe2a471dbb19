"""Matches typed names to known ones."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache


@lru_cache(maxsize=2**16)
def normalise_name(name: str) -> str:
    """Remove differences of case, separators and Unicode form."""
    return re.sub(r"[\s_./–-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


class NameResolver:
    """Looks a name up in `targets`: exactly, or else by its normal form if that is unambiguous."""

    def __init__(self, targets: Mapping[str, str]) -> None:
        self._targets = targets
        self._normalised: dict[str, str | None] = {}
        for name, target in targets.items():
            if self._normalised.setdefault(normalise_name(name), target) != target:
                self._normalised[normalise_name(name)] = None

    def resolve_name(self, name: str) -> str:
        """An unknown name resolves to itself."""
        return self._targets.get(name) or self._normalised.get(normalise_name(name)) or name
