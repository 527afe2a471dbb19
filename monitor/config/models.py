"""monitor.yaml as frozen values. Durations are in seconds and sizes in bytes."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from monitor.config import values
from monitor.config.values import Address, CurveKey, Duration, Endpoint, Id, ResolvedPath, Size

DEFAULT_TAG_MODEL = "google/siglip-base-patch16-224"
MAX_CLIP_COUNT = 100_000

SourceOption = Literal[
    "input_format", "video_size", "framerate", "standard", "channel",  # V4L2
    "sample_rate", "channels",  # ALSA
    "localaddr", "sources", "fifo_size", "buffer_size",  # UDP and RTP
]  # fmt: skip
"""An allowlist, because FFmpeg silently ignores a misspelt option."""


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, hide_input_in_errors=True
    )


class Channel(Section):
    id: Id
    source: str = Field(repr=False)
    """A URL whose credentials are percent-encoded, a path, or whatever `ffmpeg` takes."""
    program: int | None = Field(default=None, ge=1, le=65_535)
    audio: str | None = None
    delay: Duration = 0.0
    transport: Literal["tcp", "udp"] = "tcp"
    options: dict[SourceOption, str] = {}
    ca_file: ResolvedPath | None = None
    ffmpeg: tuple[str, ...] | None = Field(default=None, min_length=1, repr=False)
    """A command that writes the stream to standard output. `{source}` stands for the source."""
    hwaccel: str | None = None
    semantic: bool = False
    node: str | None = None
    timezone: values.TimeZone | None = None
    day_start: values.DayStart | None = None
    time_in_name: str | None = None
    secrets: tuple[str, ...] = Field(default=(), repr=False)
    """For `register_secrets` in the process that opens the source. Set by the loader."""


class WatchlistEntry(Section):
    """Either a `file`, which always has an `id`, or a `folder`, a `sheet` or both."""

    file: ResolvedPath | None = None
    folder: ResolvedPath | None = None
    recursive: bool = False
    sheet: ResolvedPath | None = None
    id: Id | None = Field(default=None, validate_default=True)
    labels: dict[str, str] = {}
    trim_in: Duration = Field(default=0.0, validation_alias="in")
    trim_out: Duration | None = Field(default=None, validation_alias="out")
    tracks: tuple[Annotated[int, Field(ge=1)], ...] = ()
    origin: str = ""
    """The file and line of the entry, for messages. Set by the loader."""

    @field_validator("id")
    @classmethod
    def _default_to_stem(cls, explicit_id: str | None, info: ValidationInfo) -> str | None:
        file = info.data.get("file")
        return explicit_id or (values.derive_clip_id(file) if file else None)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if bool(self.file) == bool(self.folder or self.sheet):
            raise ValueError("an entry needs either 'file', or else 'folder' or 'sheet'")
        if not self.file and (self.id or self.trim_in or self.trim_out is not None):
            raise ValueError("'id', 'in' and 'out' belong to a 'file'")
        if self.recursive and not self.folder:
            raise ValueError("'recursive' belongs to a 'folder'")
        if self.trim_out is not None and self.trim_out <= self.trim_in:
            raise ValueError("'out' must come after 'in'")
        return self


class ZeroMQ(Section):
    publish: Endpoint = "tcp://127.0.0.1:5556"
    replay: Endpoint = "tcp://127.0.0.1:5557"
    secret_key: CurveKey | None = Field(default=None, repr=False)
    client_keys: tuple[CurveKey, ...] = ()


class EvidenceSettings(Section):
    quota: Size = 10_000_000_000
    """For excerpts and thumbnails. The oldest are deleted first."""
    margin: Duration = Field(default=3.0, le=60)
    spool: Size = 1_000_000_000
    """For each source's recent packets."""


class PlanSettings(Section):
    folder: ResolvedPath
    mapping: ResolvedPath | None = None
    tolerance: Duration = Field(default=300.0, le=86_400)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    max_covered: float | None = Field(default=None, ge=0, le=1)


class Config(Section):
    channels: tuple[Channel, ...]
    watchlist: tuple[WatchlistEntry, ...]
    zeromq: ZeroMQ = ZeroMQ()
    http: values.HttpAddress = Address("127.0.0.1", 9478)
    http_token: str | None = Field(default=None, repr=False)
    http_editor_token: str | None = Field(default=None, repr=False)
    buffer: values.Period = 6 * 3600.0
    state_dir: ResolvedPath = Field(default=Path("state"), validate_default=True)
    retention: values.Retention = 400 * 86_400.0
    archive: values.OptionalRetention = 90 * 86_400.0
    """0 for `off`."""
    archive_quota: Size = 50_000_000_000
    discovery: bool = True
    discovery_quota: Size = 10_000_000_000
    plans: PlanSettings | None = None
    alphabet: ResolvedPath | None = None
    evidence: EvidenceSettings | None = None
    folksonomy: ResolvedPath | None = None
    semantic_model: str | None = None
    """A model hub's name for it, or a directory."""
    tag_model: str | None = DEFAULT_TAG_MODEL
    """Like `semantic_model`. None for `off`."""
    ray: str | None = None

    @field_validator("tag_model", mode="before")
    @classmethod
    def _parse_switch(cls, name: object) -> object:
        if str(name).lower() in values.FALSE_LITERALS:
            return None
        return DEFAULT_TAG_MODEL if str(name).lower() in ("true", "yes", "on") else name

    @field_validator("semantic_model", "tag_model")
    @classmethod
    def _prefer_directory(cls, name: str | None, info: ValidationInfo) -> str | None:
        directory = name and values.resolve_path(Path(name), info)
        return str(directory) if directory and os.path.isdir(directory) else name  # noqa: PTH112
