"""Finds the header rows of a file, and returns the rows under them by column name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from monitor.errors import UserError
from monitor.sheets.grids import MAX_TITLE_ROWS, Grid, read_grids
from monitor.sheets.names import normalise_name

MAX_ROWS = 1_000_000
_TOTAL = re.compile(r"\b(sub)?totals?\b", re.IGNORECASE)
_HEADING_AFFIXES = re.compile(r"[(\[](s|secs?|seconds|usd|eur|gbp|[$€£%])[)\]]|[#$€£%:*]")


@dataclass(frozen=True, slots=True)
class Column:
    headings: tuple[str, ...]
    """In normal form and order of preference. A heading goes to the first column that takes it."""
    required: bool = True
    fills_merged: bool = True
    """Whether a cell that is merged over several rows applies to each of them."""


CLIP_COLUMN = Column(
    (
        *("clip", "clip id", "ad id", "adid", "isci", "isci ad id", "ad id isci", "isci code"),
        *("ad code", "spot id", "spot code", "copy code", "clock number", "spot", "ad"),
        *("creative", "material", "copy", "rotation"),
    )
)


@dataclass(slots=True)
class Record:
    table: Table
    line: int
    cells: Mapping[str, str]
    """By column name."""
    row: Sequence[str]

    @property
    def columns(self) -> dict[str, str]:
        """Every cell, by the file's own heading."""
        return {heading: self.row[index] for index, heading in self.table.headings.items()}

    def build_error(self, cause: str) -> UserError:
        return UserError(f"{self.table.origin}, line {self.line}: {cause}")


@dataclass(slots=True, eq=False)
class Table:
    """The rows under one header. A worksheet without a header has only an error or a warning."""

    origin: str
    sheet: str
    header: Sequence[str] = ()
    headings: Mapping[int, str] = field(default_factory=dict)
    """The non-empty headings by column index, with a number added to a repeated one."""
    indexes: Mapping[str, int] = field(default_factory=dict)
    """The column index of each column name that the header has."""
    records: list[Record] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """About skipped text that is probably a note."""


def read_records(path: Path, columns: Mapping[str, Column]) -> list[Record]:
    """Return the rows of every visible worksheet. Raise UserError if one is unreadable."""
    tables = read_tables(path, columns)
    for table in tables:
        if messages := table.errors + (table.warnings if table.header else []):
            raise UserError(messages[0])
    return [record for table in tables for record in table.records]


def read_tables(path: Path, columns: Mapping[str, Column]) -> list[Table]:
    """Return readable rows as records, whose required cells are filled, and the rest as errors."""
    required = [name for name, column in columns.items() if column.required]
    grids = read_grids(path, lambda row: len(_match_headings(row, columns)))
    tables = [table for grid in grids for table in _parse_grid(grid, columns, required)]
    if not any(table.header for table in tables):
        errors = [error for table in tables for error in table.errors]
        default = f"{path}: found no header row with the columns {', '.join(required)}"
        raise UserError(errors[0] if errors else default)
    return tables


def normalise_heading(heading: str) -> str:
    return normalise_name(_HEADING_AFFIXES.sub(" ", heading.lower()))


def _match_headings(row: Sequence[str], columns: Mapping[str, Column]) -> dict[str, int]:
    unclaimed = list(map(normalise_heading, row))
    indexes = {}
    for name, column in columns.items():
        if heading := next((each for each in column.headings if each in unclaimed), None):
            indexes[name] = unclaimed.index(heading)
            unclaimed[indexes[name]] = ""
    return indexes


def _parse_grid(grid: Grid, columns: Mapping[str, Column], required: list[str]) -> Iterator[Table]:
    table = Table(grid.origin, grid.sheet)
    titles: list[list[str]] = []
    row_count = 0
    for line, row in enumerate(grid.rows, 1):
        if not any(row):
            continue
        if (row_count := row_count + 1) > MAX_ROWS:
            raise UserError(f"{grid.origin}: more than {MAX_ROWS:,} rows; split the file")
        # A later header, with other columns, is recognised by the first required heading.
        if not table.header or table.header[table.indexes[required[0]]] in row:
            indexes = _match_headings(row, columns)
            if indexes.keys() >= set(required):
                table = _create_table(grid, line, row, indexes)
                yield table
                continue
        if table.header:
            _add_row(table, grid, line, row, columns, required)
        elif row_count <= MAX_TITLE_ROWS:
            titles.append(row)
        else:
            break
    if titles and not table.header:
        found = max((_match_headings(row, columns) for row in titles), key=len)
        missing = ", ".join(name for name in required if name not in found)
        message = f"{grid.origin}: found no header row with the columns {', '.join(required)}"
        if len(found) > 1:
            table.errors.append(f"{message}; the closest lacks {missing}")
        else:
            table.warnings.append(message)
        yield table


def _create_table(grid: Grid, line: int, header: list[str], indexes: Mapping[str, int]) -> Table:
    claimed = {normalise_heading(header[index]) for index in indexes.values()}
    headings: dict[int, str] = {}
    for index, heading in enumerate(header):
        if index not in indexes.values() and normalise_heading(heading) in claimed:
            raise UserError(f"{grid.origin}, line {line}: two columns are named {heading!r}")
        if heading:
            count = header[: index + 1].count(heading)
            headings[index] = heading if count == 1 else f"{heading} ({count})"
    return Table(grid.origin, grid.sheet, header, headings, indexes)


def _add_row(
    table: Table,
    grid: Grid,
    line: int,
    row: list[str],
    columns: Mapping[str, Column],
    required: list[str],
) -> None:
    filled_count = len(row) - row.count("")
    row += [""] * (len(table.header) - len(row))
    if grid.merged_cells:
        for name, index in table.indexes.items():
            if columns[name].fills_merged:
                row[index] = grid.merged_cells.get((line, index), row[index])
    cells = {name: row[index] for name, index in table.indexes.items()}
    record = Record(table, line, cells, row)
    empty = [name for name in required if not cells[name]]
    if grid.delimiter and any(row[len(table.header) :]):
        cause = f"more cells than headings; quote a value that contains {grid.delimiter!r}"
        table.errors.append(str(record.build_error(cause)))
    elif not empty:
        table.records.append(record)
    elif any(cells.values()) and not any(map(_TOTAL.search, row)):
        messages = table.errors if filled_count > 1 else table.warnings
        messages.append(str(record.build_error(f"the {empty[0]} is empty")))
