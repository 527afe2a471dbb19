"""Streams rows into an XLSX file (ECMA-376). XlsxWriter takes five times as long for each cell."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from html import escape
from itertools import batched, chain, islice
from math import isfinite
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from monitor.errors import UserError

MAX_ROW_COUNT, _MAX_TEXT_LENGTH = 1_048_576, 32_767
_MAX_COLUMN_WIDTH, _MEASURED_ROW_COUNT = 60, 100
_EPOCH_ORDINAL = datetime(1899, 12, 30).toordinal()
_ESCAPE_START = re.compile(r"_(?=x[0-9a-fA-F]{4}_)")
"""Readers decode `_x0041_` to `A`, unless its underscore is escaped."""

_SCHEMAS = "http://schemas.openxmlformats.org"
_NAMESPACE = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONSHIPS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.{}+xml"
_STYLES = (
    f"<styleSheet {_NAMESPACE}>"
    '<numFmts><numFmt numFmtId="164" formatCode="yyyy-mm-dd hh:mm:ss"/></numFmts>'
    '<fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills><fill><patternFill patternType="none"/></fill>'
    '<fill><patternFill patternType="gray125"/></fill></fills><borders><border/></borders>'
    '<cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf xfId="0"/>'
    '<xf xfId="0" numFmtId="164" applyNumberFormat="1"/></cellXfs>'
    '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)
_FROZEN_HEADER = (
    '<sheetViews><sheetView workbookViewId="0">'
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
    "</sheetView></sheetViews>"
)


class _SharedStrings(dict[str, str]):
    """Maps a text to the XML of its cell. A text cell is never evaluated as a formula."""

    def __missing__(self, text: str) -> str:
        cell = self[text] = f'<c t="s"><v>{len(self)}</v></c>'
        return cell


def write_xlsx(
    file: IO[bytes],
    sheets: Mapping[str, Iterable[Sequence[object]]],
    format_text: Callable[[object], str],
) -> None:
    """Each sheet starts with its header. `format_text` must return no control character."""
    strings = _SharedStrings()
    parts = {f"sheet{number}.xml": "worksheet" for number in range(1, len(sheets) + 1)}
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:

        def write_part(name: str, texts: Iterable[str]) -> None:
            with archive.open(name, "w") as part:
                part.write(b'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>')
                for batch in batched(texts, 1000, strict=False):
                    part.write("".join(batch).encode())

        sheet_rows = dict(zip(parts, sheets.values(), strict=True))
        parts |= {"styles.xml": "styles", "sharedStrings.xml": "sharedStrings"}
        write_part("[Content_Types].xml", _format_content_types(parts))
        write_part("_rels/.rels", _format_relationships({"xl/workbook.xml": "officeDocument"}))
        write_part("xl/_rels/workbook.xml.rels", _format_relationships(parts))
        write_part("xl/workbook.xml", _format_sheet_list(sheets))
        write_part("xl/styles.xml", [_STYLES])
        for name, rows in sheet_rows.items():
            write_part(f"xl/{name}", _format_sheet(iter(rows), strings, format_text))
        write_part("xl/sharedStrings.xml", _format_strings(map(format_text, strings)))


def _format_content_types(parts: Mapping[str, str]) -> Iterator[str]:
    yield f'<Types xmlns="{_SCHEMAS}/package/2006/content-types"><Default Extension="rels"'
    yield ' ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    for name, kind in {"workbook.xml": "sheet.main", **parts}.items():
        yield f'<Override PartName="/xl/{name}" ContentType="{_CONTENT_TYPE.format(kind)}"/>'
    yield "</Types>"


def _format_relationships(parts: Mapping[str, str]) -> Iterator[str]:
    yield f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
    for number, (name, kind) in enumerate(parts.items(), 1):
        yield f'<Relationship Id="rId{number}" Type="{_RELATIONSHIPS}/{kind}" Target="{name}"/>'
    yield "</Relationships>"


def _format_sheet_list(names: Iterable[str]) -> Iterator[str]:
    yield f'<workbook {_NAMESPACE} xmlns:r="{_RELATIONSHIPS}">'
    yield "<bookViews><workbookView/></bookViews><sheets>"
    for number, name in enumerate(names, 1):
        yield f'<sheet name="{escape(name)}" sheetId="{number}" r:id="rId{number}"/>'
    yield "</sheets></workbook>"


def _format_strings(texts: Iterable[str]) -> Iterator[str]:
    yield f"<sst {_NAMESPACE}>"
    for text in texts:
        escaped = escape(text[:_MAX_TEXT_LENGTH], quote=False)
        if "_x" in escaped:
            escaped = _ESCAPE_START.sub("_x005F_", escaped)
        yield f'<si><t xml:space="preserve">{escaped}</t></si>'
    yield "</sst>"


def _format_sheet(
    rows: Iterator[Sequence[object]], strings: _SharedStrings, format_text: Callable[[object], str]
) -> Iterator[str]:
    def format_other(value: object) -> str:
        return strings[text] if value and (text := format_text(value)) else "<c/>"

    def format_number(value: float | Decimal) -> str:
        return f"<c><v>{value}</v></c>" if isfinite(value) else format_other(value)

    formatters: dict[type, Callable[[Any], str]] = {
        str: lambda value: strings[value] if value else "<c/>",
        type(None): "<c/>".format,
        int: "<c><v>%d</v></c>".__mod__,
        bool: '<c t="b"><v>{:d}</v></c>'.format,
        datetime: _format_datetime,
        **dict.fromkeys((float, Decimal), format_number),
    }
    head, get_formatter = list(islice(rows, _MEASURED_ROW_COUNT)), formatters.get
    yield f"<worksheet {_NAMESPACE}>{_FROZEN_HEADER}<cols>"
    for number, column in enumerate(zip(*head, strict=True), 1):
        width = min(max(map(len, map(format_text, column))) + 2, _MAX_COLUMN_WIDTH)
        yield f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>'
    yield "</cols><sheetData>"
    for number, row in enumerate(chain(head, rows), 1):
        if number > MAX_ROW_COUNT:
            raise UserError(f"a worksheet holds {MAX_ROW_COUNT:,} rows at most: use --format csv")
        cells = [get_formatter(type(value), format_other)(value) for value in row]
        yield f'<row r="{number}">{"".join(cells)}</row>'
    yield "</sheetData></worksheet>"


def _format_datetime(value: datetime) -> str:
    """A cell has no zone, so it holds the wall-clock time, in days."""
    seconds = value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    return f'<c s="1"><v>{value.toordinal() - _EPOCH_ORDINAL + seconds / 86_400:.10f}</v></c>'
