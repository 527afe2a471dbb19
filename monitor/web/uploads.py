"""Uploaded files, and their limits."""

import os
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory, gettempdir

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from monitor.disk import RESERVE_BYTES
from monitor.errors import UserError

MAX_MEDIA_BYTES = 2 * 2**30
_MAX_NAME_BYTES = 200
_STAGING_PREFIX = ".upload-"


@contextmanager
def stage_upload(upload: UploadFile, parent: Path | None = None) -> Iterator[Path]:
    """Yield a copy under the upload's own name, in a temporary directory within `parent`."""
    name = unicodedata.normalize("NFC", PureWindowsPath(upload.filename or "").name)
    if not name.strip(".") or not name.isprintable() or len(name.encode()) > _MAX_NAME_BYTES:
        raise UserError(f"file: expected a printable name of at most {_MAX_NAME_BYTES} bytes")
    if shutil.disk_usage(parent or gettempdir()).free < (upload.size or 0) + RESERVE_BYTES:
        raise HTTPException(507, "too little disk space is free")
    with TemporaryDirectory(prefix=_STAGING_PREFIX, dir=parent) as directory:
        with (path := Path(directory, name)).open("wb") as file:
            shutil.copyfileobj(upload.file, file)
            file.flush()
            os.fsync(file.fileno())
        try:
            yield path
        except UserError as error:
            raise UserError(str(error).replace(f"{directory}/", "")) from error


def delete_staged_uploads(parent: Path) -> None:
    """Delete what a killed daemon left."""
    for directory in parent.glob(f"{_STAGING_PREFIX}*"):
        shutil.rmtree(directory, ignore_errors=True)


def format_size(size_bytes: int) -> str:
    unit, shift = next(
        each for each in (("GB", 30), ("MB", 20), ("KB", 10)) if size_bytes >> each[1]
    )
    return f"{size_bytes >> shift} {unit}"
