"""A contact sheet: each shot's key frame over its time and tags."""

from pathlib import Path

import cv2
import numpy as np

from monitor.errors import UserError
from monitor.semantic.shots import Shot
from monitor.semantic.signatures import Rgb
from monitor.tables import write_atomically

SUFFIXES = (".jpg", ".jpeg", ".png")
COLUMNS, MAX_SHOTS = 6, 1200
WIDTH, HEIGHT, MARGIN, LINE = 256, 144, 6, 17
TAG_LINES = 4
_TILE_SHAPE = (HEIGHT + (TAG_LINES + 2) * LINE, WIDTH + 2 * MARGIN, 3)
_BACKGROUND, _TAG_COLOUR, _CAPTION_COLOUR = 250, (20, 20, 20), (120, 120, 120)


class ContactSheet:
    def __init__(self, file: Path) -> None:
        if file.suffix.lower() not in SUFFIXES:
            raise UserError(f"{file}: a contact sheet's name must end in .jpg or .png")
        self._file = file
        self._tiles: list[Rgb] = []
        self.omitted_count = 0

    def add_shot(self, video: Path, shot: Shot, tags: dict[str, float]) -> None:
        if len(self._tiles) == MAX_SHOTS:
            self.omitted_count += 1
            return
        tile = np.full(_TILE_SHAPE, _BACKGROUND, np.uint8)
        picture = cv2.resize(shot.key_frame[..., ::-1], (WIDTH, HEIGHT))
        tile[MARGIN : MARGIN + HEIGHT, MARGIN : MARGIN + WIDTH] = picture
        lines = [(f"{shot.start:.1f}-{shot.end:.1f} s  {video.name}", _CAPTION_COLOUR)]
        lines += [(f"{weight:.2f}  {tag}", _TAG_COLOUR) for tag, weight in tags.items()]
        for number, (text, colour) in enumerate(lines[: 1 + TAG_LINES], 1):
            printable = text.encode(errors="replace").decode()
            corner = (MARGIN, MARGIN + HEIGHT + number * LINE)
            cv2.putText(tile, printable, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour)
        self._tiles.append(tile)

    def write_file(self) -> None:
        if not self._tiles:
            return
        columns = min(COLUMNS, len(self._tiles))
        blank = np.full(_TILE_SHAPE, _BACKGROUND, np.uint8)
        tiles = self._tiles + [blank] * (-len(self._tiles) % columns)
        rows = [np.hstack(tiles[at : at + columns]) for at in range(0, len(tiles), columns)]
        _, encoded = cv2.imencode(self._file.suffix, np.vstack(rows))
        with write_atomically(self._file) as temporary_path:
            temporary_path.write_bytes(encoded.tobytes())
