"""Decodes a CSV or XLSX file into rows of text."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import islice
from pathlib import Path

from monitor.errors import UserError
from monitor.extras import require_extra

MAX_BYTES = 64 * 2**20
MAX_TITLE_ROWS = 50


@dataclass(frozen=True, slots=True)
class Grid:
    origin: str
    """The file, and the worksheet if there is one."""
    rows: Iterable[list[str]]
    sheet: str = ""
    delimiter: str = ""
    merged_cells: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """By line and column index, the text of a merged cell that starts on an earlier line."""


def read_grids(path: Path, score_header: Callable[[list[str]], int]) -> list[Grid]:
    """Return each visible worksheet. For text, the best header decides the delimiter."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise UserError(f"{path}: larger than {MAX_BYTES >> 20} MB; split it")
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        return _read_workbook(path, data)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: not UTF-8 text; save it as 'CSV UTF-8' or as XLSX"
        ) from error

    def score_delimiter(delimiter: str) -> int:
        rows = csv.reader(io.StringIO(text[: 2**16], None), delimiter=delimiter)
        return max(map(score_header, islice(rows, MAX_TITLE_ROWS)), default=0)

    delimiter = max(",;\t|", key=score_delimiter)
    return [Grid(str(path), _parse_text(path, text, delimiter), delimiter=delimiter)]


def _parse_text(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    # The added empty line becomes an empty row unless an unclosed quote consumes it.
    reader = csv.reader(
        io.StringIO(text + "\n\n", None), delimiter=delimiter, skipinitialspace=True
    )
    line, row = 0, []
    try:
        for row in reader:
            line += 1
            yield list(map(_format_cell, row)) if any(row) else []
    except csv.Error as error:
        raise UserError(f"{path}, line {line + 1}: {error}") from error
    if row:
        raise UserError(f"{path}, line {line}: a quotation mark is never closed")


def _read_workbook(path: Path, data: bytes) -> list[Grid]:
    require_extra("reports", "python_calamine", purpose="XLSX")
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    grids = []
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for each in workbook.sheets_metadata:
            if (each.typ, each.visible) != (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
                continue
            sheet = workbook.get_sheet_by_name(each.name, load_merged_cells=True)
            rows = _format_rows(sheet.to_python(skip_empty_area=False))
            merged_cells = {
                (index + 1, column): "".join(rows[first][column : column + 1])
                for (first, column), (last, _) in sheet.merged_cell_ranges
                for index in range(first + 1, min(last + 1, len(rows)))
            }
            origin = f"{path}, sheet {each.name!r}"
            grids.append(Grid(origin, rows, each.name, merged_cells=merged_cells))
    except CalamineError as error:
        raise UserError(f"{path}: not a readable XLSX workbook ({error})") from error
    return grids


def _format_rows(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    format_cell = lru_cache(maxsize=2**16, typed=True)(_format_cell)
    texts = [list(map(format_cell, row)) for row in rows]
    # A midnight is read as a date. In a column that has other timestamps, it is one of them.
    for index, column in enumerate(zip(*rows, strict=True)):
        if {date, datetime} <= set(map(type, column)):
            for row, cell in zip(texts, column, strict=True):
                if type(cell) is date:
                    row[index] += " 00:00:00"
    return texts


def _format_cell(cell: object) -> str:
    """Return a cell as it would be typed."""
    match cell:
        case str():
            return cell.strip().strip("\0\ufeff\u200b")
        case float() if cell.is_integer():
            return str(int(cell))
        case datetime() if cell.year == 1900:  # A time of day past 24:00.
            return _format_cell(cell - datetime(1899, 12, 31))
        case timedelta():
            minutes, seconds = divmod(cell.total_seconds(), 60)
            return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return str(cell)
