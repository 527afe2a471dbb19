"""Reads CSV and XLSX files as people save them."""

from monitor.sheets.grids import MAX_BYTES
from monitor.sheets.names import NameResolver, normalise_name
from monitor.sheets.records import (
    CLIP_COLUMN,
    Column,
    Record,
    Table,
    normalise_heading,
    read_records,
    read_tables,
)

__all__ = [
    "CLIP_COLUMN",
    "MAX_BYTES",
    "Column",
    "NameResolver",
    "Record",
    "Table",
    "normalise_heading",
    "normalise_name",
    "read_records",
    "read_tables",
]
