"""Where a live channel comes from."""

from dataclasses import dataclass, field
from pathlib import Path

from monitor.config import Channel

_COPY_BYTES = (
    "ffmpeg -nostdin -v error -probesize 32 -f data -raw_packet_size 65536 -i {source} "
    "-map 0 -c copy -flush_packets 1 -f data -"
)
"""Does not demux, so every programme and table stays, and a dead PID is harmless."""
_ONLY_THROUGH_FFMPEG = ("srt", "rist")


@dataclass(frozen=True)
class Source:
    """Channels with equal sources can share one reader."""

    url: str = field(repr=False)
    audio: str | None = None
    command: tuple[str, ...] = field(default=(), repr=False)
    options: tuple[tuple[str, str], ...] = ()
    transport: str = "tcp"
    ca_file: Path | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @staticmethod
    def from_channel(channel: Channel) -> Source:
        return Source(
            channel.source,
            channel.audio,
            channel.ffmpeg or (),
            tuple(sorted(channel.options.items())),
            channel.transport,
            channel.ca_file,
            channel.secrets,
        )

    @property
    def scheme(self) -> str:
        scheme, separator, _ = self.url.partition("://")
        return scheme.lower() if separator else ""

    @property
    def arguments(self) -> list[str]:
        """The command that delivers this source, or nothing if it is read directly."""
        command = self.command
        if not command and self.scheme in _ONLY_THROUGH_FFMPEG:
            command = tuple(_COPY_BYTES.split())
        return [word.replace("{source}", self.url) for word in command]
