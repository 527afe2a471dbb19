"""Translates a plan's own headings, station names and ad codes."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from monitor.errors import UserError
from monitor.reports.plans.columns import COLUMNS
from monitor.sheets import Column, NameResolver, normalise_heading

_IGNORE = "ignore"
_COLUMN_NAMES = NameResolver({name: name for name in (*COLUMNS, _IGNORE)})


@dataclass(frozen=True, slots=True)
class PlanMapping:
    """Each field maps the plan's text to a column name, a channel id or a clip id."""

    columns: Mapping[str, str] = field(default_factory=dict)
    channels: Mapping[str, str] = field(default_factory=dict)
    clips: Mapping[str, str] = field(default_factory=dict)

    def build_columns(self) -> dict[str, Column]:
        """A mapped heading is its column's first choice, and no other column takes it."""
        mapped = {
            normalise_heading(heading): _COLUMN_NAMES.resolve_name(name)
            for heading, name in self.columns.items()
        }
        return {
            name: replace(
                column,
                headings=(
                    *(heading for heading, target in mapped.items() if target == name),
                    *(heading for heading in column.headings if heading not in mapped),
                ),
            )
            for name, column in COLUMNS.items()
        }


def read_mapping(path: Path | None) -> PlanMapping:
    if path is None:
        return PlanMapping()
    try:
        # BaseLoader keeps `007` and `NO` as text.
        sections = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(sections, dict) or not sections.keys() <= {"columns", "channels", "clips"}:
        raise UserError(f"{path}: expected YAML with only the keys columns, channels and clips")
    sections = {key: section for key, section in sections.items() if section}
    for key, section in sections.items():
        if not isinstance(section, dict) or not all(isinstance(v, str) for v in section.values()):
            raise UserError(f"{path}: {key}: expected lines of the form `text in the plan: name`")
    for name in sections.get("columns", {}).values():
        if _COLUMN_NAMES.resolve_name(name) not in (*COLUMNS, _IGNORE):
            raise UserError(f"{path}: columns: {name!r} is not one of {', '.join(COLUMNS)}, ignore")
    return PlanMapping(**sections)
