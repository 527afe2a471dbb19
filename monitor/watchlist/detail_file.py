"""A clip's detail file: a ZIP archive with a JPEG for each still, read only while it is tracked."""

import io
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from monitor.ingest import decode_jpeg, encode_jpeg
from monitor.media import Picture, Sound
from monitor.symbols import DetailExtractor, DetailStill


def record_detail(
    master: Iterable[Picture | Sound], output: io.BytesIO
) -> Iterator[Picture | Sound]:
    """Pass `master` through, and write its detail file to `output`."""
    with ZipFile(output, "w") as archive:

        def write_still(still: DetailStill) -> None:
            archive.writestr(f"{len(archive.filelist)}.jpg", encode_jpeg(still.image))

        extractor = DetailExtractor(write_still)
        for item in master:
            if isinstance(item, Picture):
                extractor.process_picture(item)
            yield item


def read_detail_still(file: Path | io.BytesIO, index: int) -> DetailStill | None:
    """None past the last still, or if the file is absent or fails its CRC."""
    try:
        return DetailStill(decode_jpeg(_open_archive(file).read(f"{index}.jpg")))
    except KeyError:
        return None
    except OSError, BadZipFile:
        _open_archive.cache_clear()  # The file will be replaced.
        return None


@lru_cache(maxsize=4)
def _open_archive(file: Path | io.BytesIO) -> ZipFile:
    """Reading the directory costs as much as decoding a still."""
    return ZipFile(file)
