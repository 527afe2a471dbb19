"""Writes output files, and rows as a table, JSON lines, CSV or XLSX."""

import csv
import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from io import BytesIO, TextIOWrapper
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

from rich.cells import cell_len

from monitor.errors import UserError

type Row = Mapping[str, object]

_FORMULA_PREFIXES = frozenset("=+-@\t\r")
_CSV_NATIVE_TYPES = frozenset({type(None), int, float, Decimal})
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"
    XLSX = "xlsx"


_SUFFIX_FORMATS = {".txt": Format.TABLE} | {f".{format}": format for format in Format}


def resolve_format(format: Format | None, output: Path | None) -> Format:
    """Return `format`, or else the one that the suffix of `output` names."""
    if format or not output or _is_stream(output):
        return format or Format.TABLE
    if output.suffix.lower() not in _SUFFIX_FORMATS:
        raise UserError(
            f"{output}: unknown suffix {output.suffix!r};"
            " use .csv, .xlsx, .jsonl or .txt, or pass --format"
        )
    return _SUFFIX_FORMATS[output.suffix.lower()]


def validate_output(
    output: Path | None, inputs: Iterable[Path | None] = (), state_dir: Path | None = None
) -> None:
    """Refuse an `output` that would destroy data or cannot be written. Call before the work."""
    if output is None:
        return
    with translate_write_errors(output):
        if _is_stream(output):
            return
        target = output.resolve()
        for directory in (target, *target.parents):
            is_state = all((directory / name).exists() for name in ("events.db", "lock"))
            if is_state or (state_dir and directory == state_dir.resolve()):
                raise UserError(f"{output}: cannot write into the state directory {directory}")
        if not target.exists():
            TemporaryFile(dir=target.parent).close()
        elif not os.access(target, os.W_OK):
            raise UserError(f"{output}: cannot write: the file is read-only")
        elif any(path and path.exists() and path.samefile(target) for path in inputs):
            raise UserError(f"{output}: the output would overwrite an input")


@contextmanager
def write_atomically(output: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `output` on success."""
    with translate_write_errors(output):
        if _is_stream(output):
            yield output
            return
        target = output.resolve()
        # A watched directory ignores a name with a leading dot.
        temporary_path = target.with_name(f".{secrets.token_hex(8)}{output.suffix}")
        try:
            temporary_path.touch(exist_ok=False)
            if target.is_file():
                shutil.copymode(target, temporary_path)
            yield temporary_path
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device or a pipe, which must be written in place."""
    return path.is_char_device() or path.is_fifo() or path == Path("/dev/stdout")


def write_rows(
    rows: Iterable[Row],
    columns: Sequence[str],
    format: Format | None = None,
    output: Path | None = None,
) -> None:
    """Write atomically to `output`, or to standard output.

    JSON lines carry every key of a row, and the other formats only `columns`. JSON lines and CSV
    are streamed.
    """
    format = resolve_format(format, output)
    if format is Format.XLSX:
        write_workbook({"monitor": (rows, columns)}, output)
        return
    with _open_output(output) as stream:
        if format is Format.JSONL:
            encode = json.JSONEncoder(default=_to_json).encode
            stream.writelines(encode(row) + "\n" for row in rows)
        elif format is Format.CSV:
            writer = csv.writer(stream)
            writer.writerow(map(_format_csv_cell, columns))
            writer.writerows(
                [
                    cell if type(cell) in _CSV_NATIVE_TYPES else _format_csv_cell(cell)
                    for cell in map(row.get, columns)
                ]
                for row in rows
            )
        else:
            stream.writelines(_format_table_lines(list(rows), columns))


@contextmanager
def translate_write_errors(output: Path) -> Iterator[None]:
    """Turn an OSError into a UserError that names `output`."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{output}: cannot write: {error.strerror}") from error


@contextmanager
def _open_output(output: Path | None) -> Iterator[TextIO]:
    if output is None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    with write_atomically(output) as path, path.open("w", encoding="utf-8", newline="") as stream:
        yield stream


def _format_value(value: object) -> str:
    return value if type(value) is str else _FORMATTERS.get(type(value), str)(value)


def _to_json(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return _format_value(value)


def _format_sequence(items: Sequence[object]) -> str:
    return "; ".join(map(_format_value, items)) if items else ""


def _format_mapping(items: Mapping[str, object]) -> str:
    return " ".join([f"{k}={v if type(v) is str else _format_value(v)}" for k, v in items.items()])


# Looked up by type, which is quicker than testing for each in turn.
_FORMATTERS: dict[type, Callable[[Any], str]] = {
    type(None): lambda _: "",
    bool: lambda value: "yes" if value else "no",
    float: "{:.3f}".format,
    datetime: lambda value: value.isoformat("T", "milliseconds").replace("+00:00", "Z"),
    list: _format_sequence,
    tuple: _format_sequence,
    dict: _format_mapping,
}


def _format_printable(value: object) -> str:
    """Replace control characters, which a terminal interprets and XML forbids."""
    text = _format_value(value)
    return text if text.isprintable() else _UNPRINTABLE.sub(" ", text)


def _format_csv_cell(value: object) -> str:
    if type(value) is bool:
        return "true" if value else "false"
    text = value if type(value) is str else _FORMATTERS.get(type(value), str)(value)
    return f"'{text}" if text[:1] in _FORMULA_PREFIXES else text


def _format_table_lines(rows: Sequence[Row], columns: Sequence[str]) -> Iterator[str]:
    # Padded here because rich.table takes about a millisecond a row.
    padded = []
    for name in columns:
        values = [row.get(name) for row in rows]
        texts = [name, *map(_format_value, values)]
        joined = "".join(texts)
        if not joined.isprintable():
            texts = list(map(_format_printable, texts))
        widths = list(map(len if joined.isascii() else cell_len, texts))
        column_width = max(widths)
        is_numeric = not {int, float, Decimal}.isdisjoint(map(type, values))
        pad = str.rjust if is_numeric else str.ljust
        cells = [
            pad(text, column_width + len(text) - width)
            for text, width in zip(texts, widths, strict=True)
        ]
        cells.insert(1, "-" * column_width)
        padded.append(cells)
    return ("  ".join(line).rstrip() + "\n" for line in zip(*padded, strict=True))


def write_workbook(
    sheets: Mapping[str, tuple[Iterable[Row], Sequence[str]]], output: Path | None
) -> None:
    """Write a worksheet for each name in `sheets`, from its rows and columns."""
    if output is None and sys.stdout.isatty():
        raise UserError("XLSX cannot go to a terminal: redirect it to a file")
    from monitor.xlsx import write_xlsx

    tables = {name: _list_cells(*sheet) for name, sheet in sheets.items()}
    write_xlsx(buffer := BytesIO(), tables, _format_printable)
    with _open_output(output) as stream:
        stream.buffer.write(buffer.getvalue())


def _list_cells(rows: Iterable[Row], columns: Sequence[str]) -> Iterator[Sequence[object]]:
    yield columns
    for row in rows:
        yield list(map(row.get, columns))
