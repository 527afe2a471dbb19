"""Writes a proof's directory."""

import hashlib
import shutil
from base64 import b64encode
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.errors import UserError
from monitor.proof.blind_spots import Row
from monitor.proof.content import Proof
from monitor.proof.page import render_page
from monitor.reports import ORDER_COLUMNS
from monitor.tables import translate_write_errors, validate_output, write_workbook

PAGE, WORKBOOK, MANIFEST, EXCERPTS = "index.html", "proof.xlsx", "manifest.sha256", "excerpts"

_AIRING_COLUMNS = (
    *("number", "started_at", "zone", "channel", "clip", "seconds", "verdict", "reason"),
    *("covered", "line", "id", "excerpt", "sha256"),
)
_BOOKING_COLUMNS = (
    *("order", "line", "time", "until", "channel", "clip", "verdict", "ordered", "delivered"),
    *("missed", "rate", "credit", "note", "airings", "rejected"),
)
_BLIND_SPOT_COLUMNS = ("channel", "started_at", "ended_at", "zone", "seconds", "cause")


def validate_directory(directory: Path, state_dir: Path) -> None:
    """Refuse a `directory` that holds anything but an earlier proof. Call before the work."""
    validate_output(directory, state_dir=state_dir)
    if directory.exists() and not directory.is_dir():
        raise UserError(f"{directory}: expected a directory, and found a file")
    listed = {EXCERPTS}
    with suppress(OSError, ValueError):
        lines = (directory / MANIFEST).read_text().splitlines()
        listed |= {MANIFEST, *(line.partition("  ")[2] for line in lines)}
    for path in directory.rglob("*"):
        if (name := path.relative_to(directory).as_posix()) not in listed:
            raise UserError(f"{directory}: it holds {name}; give a new or empty directory")


def write_proof(proof: Proof, state_dir: Path, directory: Path) -> int:
    """Replace the proof in `directory` once the new one is whole. Return the excerpt count."""
    with translate_write_errors(directory):
        directory.mkdir(exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=directory) as name:
            airings = _write_files(proof, state_dir, staging := Path(name))
            with suppress(FileNotFoundError):
                shutil.rmtree(directory / EXCERPTS)
            for path in sorted(staging.iterdir()):
                path.replace(directory / path.name)
    return sum(bool(airing["excerpt"]) for airing in airings)


def _write_files(proof: Proof, state_dir: Path, directory: Path) -> list[Row]:
    (directory / EXCERPTS).mkdir()
    numbered = [{**row, "number": number} for number, row in enumerate(proof.airings, 1)]
    with ThreadPoolExecutor(4) as pool:  # Copying and hashing release the GIL.
        copy = partial(_copy_evidence, state_dir, directory)
        airings = list(pool.map(copy, numbered, buffersize=16))
    sheets: dict[str, tuple[Sequence[Row], Sequence[str]]] = {"Airings": (airings, _AIRING_COLUMNS)}
    if proof.bookings is not None:
        sheets["Plan"] = proof.bookings, _BOOKING_COLUMNS
        sheets["Orders"] = proof.orders, ORDER_COLUMNS
    sheets["Blind spots"] = proof.blind_spots, _BLIND_SPOT_COLUMNS
    write_workbook(sheets, directory / WORKBOOK)
    files = {"workbook": WORKBOOK, "manifest": MANIFEST}
    page = render_page(proof, airings, files)
    (directory / PAGE).write_text(page, encoding="utf-8", errors="replace")
    hashes = {name: _hash_file(directory / name) for name in (PAGE, WORKBOOK)}
    hashes |= {each["excerpt"]: each["sha256"] for each in airings if each["excerpt"]}
    (directory / MANIFEST).write_text("".join(f"{sum}  {name}\n" for name, sum in hashes.items()))
    return airings


def _copy_evidence(state_dir: Path, directory: Path, airing: Row) -> Row:
    """The daemon may evict a file at any time, which leaves the airing without it."""
    airing = airing | {"excerpt": None, "sha256": None, "picture": None}
    if thumbnail := airing["evidence"].get("thumbnail"):
        with suppress(FileNotFoundError):
            airing["picture"] = b64encode((state_dir / thumbnail).read_bytes()).decode()
    if excerpt := airing["evidence"].get("excerpt"):
        started_at = airing["started_at"].astimezone(UTC)
        name = f"{EXCERPTS}/{airing['number']:04}-{started_at:%Y%m%dT%H%M%SZ}.mp4"
        with suppress(FileNotFoundError):
            copy = (state_dir / excerpt).copy(directory / name)
            airing |= {"excerpt": name, "sha256": _hash_file(copy)}
    return airing


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
