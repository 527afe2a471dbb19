"""Synthetic footage, and broadcasts concatenated from it with their expected airings."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

import av
import numpy as np

from monitor.demo import synthesis
from monitor.demo.synthesis import HEIGHT, WIDTH, Image, ImageSource, Wave, WaveSource
from monitor.ingest import make_detail, make_thumbnail
from monitor.media import SAMPLE_RATE, Picture, Sound
from monitor.times import StreamTime

_EPSILON_SECONDS = 1e-6
_SOUND_CODECS = {".wav": "pcm_s16le", ".mp3": "mp3", ".flac": "flac", ".opus": "libopus"}


@dataclass(frozen=True)
class Footage:
    """Only a named piece counts as an airing in `write_broadcast`."""

    seconds: float
    picture: ImageSource | None
    sound: WaveSource | None
    name: str | None = None

    def with_name(self, name: str | None) -> Footage:
        return replace(self, name=name)

    def cut(self, start: float, end: float | None = None) -> Footage:
        return self._remap_time(start, 1, (self.seconds if end is None else end) - start)

    def with_speed(self, speed: float) -> Footage:
        return self._remap_time(0, speed, self.seconds / speed)

    def with_frozen_picture(self) -> Footage:
        return replace(self, picture=lambda _: self.render_image(0))

    def without_sound(self) -> Footage:
        return replace(self, sound=None)

    def without_picture(self) -> Footage:
        return replace(self, picture=None)

    def with_sound(self, other: Footage) -> Footage:
        return replace(self, sound=other.sound)

    def mix_sound(self, other: Footage, gain: float = 1.0) -> Footage:
        return replace(self, sound=lambda t: self.render_wave(t) + gain * other.render_wave(t))

    def apply_filters(
        self,
        picture: Callable[[Image], Image] = lambda image: image,
        sound: Callable[[Wave], Wave] = lambda wave: wave,
    ) -> Footage:
        return replace(
            self,
            picture=self.picture and (lambda time: picture(self.render_image(time))),
            sound=self.sound and (lambda times: sound(self.render_wave(times))),
        )

    def __add__(self, other: Footage) -> Footage:
        return concatenate_footage([self, other])

    def render_image(self, time: float) -> Image:
        return self.picture(time) if self.picture else np.zeros((HEIGHT, WIDTH, 3), np.uint8)

    def render_wave(self, times: Wave) -> Wave:
        return self.sound(times) if self.sound else np.zeros_like(times)

    def _remap_time(self, start: float, speed: float, seconds: float) -> Footage:
        return replace(
            self,
            seconds=seconds,
            picture=self.picture and (lambda time: self.render_image(start + time * speed)),
            sound=self.sound and (lambda times: self.render_wave(start + times * speed)),
        )


def concatenate_footage(pieces: Sequence[Footage]) -> Footage:
    *starts, seconds = accumulate((piece.seconds for piece in pieces), initial=0.0)
    cuts = np.array(starts[1:]) - _EPSILON_SECONDS

    def picture(time: float) -> Image:
        index = int(np.searchsorted(cuts, time))
        return pieces[index].render_image(max(0.0, time - starts[index]))

    def sound(times: Wave) -> Wave:
        indexes, wave = np.searchsorted(cuts, times), np.empty_like(times)
        for index in np.unique(indexes):
            inside = indexes == index
            wave[inside] = pieces[index].render_wave(times[inside] - starts[index])
        return wave

    return Footage(
        seconds,
        picture if any(piece.picture for piece in pieces) else None,
        sound if any(piece.sound for piece in pieces) else None,
    )


def make_ad(seed: int, seconds: float) -> Footage:
    """Quick cuts, with a voice over music."""
    scenes = synthesis.synthesise_scenes((1, seed), seconds, (0.8, 2.2))
    voice = Footage(seconds, None, synthesis.synthesise_speech((1, seed), seconds))
    return Footage(seconds, scenes, synthesis.synthesise_music((1, seed), seconds)).mix_sound(
        voice, 0.8
    )


def make_programme(seed: int, seconds: float) -> Footage:
    scenes = synthesis.synthesise_scenes((2, seed), seconds, (2, 5))
    return Footage(seconds, scenes, synthesis.synthesise_speech((2, seed), seconds))


def make_jingle(seed: int, seconds: float) -> Footage:
    return Footage(seconds, None, synthesis.synthesise_music((3, seed), seconds))


def make_speech(seed: int, seconds: float) -> Footage:
    return Footage(seconds, None, synthesis.synthesise_speech((4, seed), seconds))


def make_silence(seconds: float) -> Footage:
    return Footage(seconds, None, np.zeros_like)


def make_black(seconds: float) -> Footage:
    return replace(make_silence(seconds), picture=lambda _: np.zeros((HEIGHT, WIDTH, 3), np.uint8))


def make_bars(seconds: float) -> Footage:
    """Colour bars with a 1 kHz tone."""
    colours = [(bar >> 1 & 1, bar >> 2 & 1, bar & 1) for bar in range(7, -1, -1)]
    image = np.tile(np.repeat(np.array(colours, np.uint8) * 191, WIDTH // 8, 0), (HEIGHT, 1, 1))
    return Footage(seconds, lambda _: image, lambda times: 0.1 * np.sin(2000 * np.pi * times))


def add_logo(image: Image) -> Image:
    image = image.copy()
    image[10:28, -44:-12] = image[10:28, -44:-12] // 4 + 180
    return image


def add_ticker(image: Image) -> Image:
    image = image.copy()
    image[-24:] = (10, 20, 110)
    image[-17:-7, np.arange(WIDTH) % 11 < 6] = 235
    return image


def make_crop_filter(fraction: float) -> Callable[[Image], Image]:
    """Remove `fraction` of the width and of the height, and fill the screen with the rest."""
    top, left = round(HEIGHT * fraction / 2), round(WIDTH * fraction / 2)
    return lambda image: _resize_image(
        image[top : HEIGHT - top, left : WIDTH - left], WIDTH, HEIGHT
    )


def make_inset_filter(scale: float, x: float = 0.5, y: float = 0.5) -> Callable[[Image], Image]:
    """Shrink onto a background. `x` and `y` run from 0, at the top left, to 1."""
    width, height = round(WIDTH * scale), round(HEIGHT * scale)
    top, left = round((HEIGHT - height) * y), round((WIDTH - width) * x)
    background = make_programme(0, 1).render_image(0)

    def add_inset(image: Image) -> Image:
        screen = background.copy()
        screen[top : top + height, left : left + width] = _resize_image(image, width, height)
        return screen

    return add_inset


def make_noise_filter(sigma: float) -> Callable[[Image], Image]:
    random = np.random.default_rng(0)
    return lambda image: (
        (image + random.normal(0, sigma, (HEIGHT, WIDTH, 1))).clip(0, 255).astype(np.uint8)
    )


def make_gain_filter(decibels: float) -> Callable[[Wave], Wave]:
    return lambda wave: (wave * 10 ** (decibels / 20)).clip(-1, 1)


def _resize_image(image: Image, width: int, height: int) -> Image:
    frame = _to_video_frame(image).reformat(width, height, interpolation="AREA")
    return cast(Image, frame.to_ndarray())


def _to_video_frame(image: Image) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")


@dataclass(frozen=True)
class Encoding:
    width: int = WIDTH
    height: int = HEIGHT
    rate: Fraction | int = 25
    video: str | None = "libx264"
    audio: str | None = "aac"
    gop: int = 25
    b_frames: int = 2
    pixels: str = "yuv420p"
    layout: str = "mono"
    sample_rate: int = 48000
    video_options: Mapping[str, str] = field(default_factory=dict)
    container_options: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ExpectedAiring:
    clip: str
    start: float
    end: float


_DEFAULT_ENCODING = Encoding()


def write_broadcast(
    path: Path, pieces: Sequence[Footage], encoding: Encoding = _DEFAULT_ENCODING
) -> list[ExpectedAiring]:
    """Concatenate `pieces`, each rounded to a whole index of frames."""
    rate = float(encoding.rate)
    pieces = [replace(piece, seconds=round(piece.seconds * rate) / rate) for piece in pieces]
    write_footage(path, concatenate_footage(pieces), encoding)
    starts = accumulate((piece.seconds for piece in pieces), initial=0.0)
    return [
        ExpectedAiring(piece.name, start, start + piece.seconds)
        for piece, start in zip(pieces, starts, strict=False)
        if piece.name
    ]


def write_footage(path: Path, footage: Footage, encoding: Encoding = _DEFAULT_ENCODING) -> Path:
    """The suffix chooses the container, and the sound codec where it cannot hold the one named."""
    with av.open(path, "w", container_options=dict(encoding.container_options)) as output:
        tracks: list[Iterator[av.Packet[Any]]] = []
        if footage.picture and encoding.video and output.default_video_codec not in ("none", "png"):
            stream = cast(av.VideoStream, output.add_stream(encoding.video, rate=encoding.rate))
            tracks.append(_encode_pictures(footage, stream, encoding))
        if footage.sound and encoding.audio:
            codec = _SOUND_CODECS.get(path.suffix, encoding.audio)
            track = output.add_stream(codec, rate=encoding.sample_rate, layout=encoding.layout)
            tracks.append(_encode_sound(footage, cast(av.AudioStream, track)))
        packets = [packet for track in tracks for packet in track]
        output.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * float(packet.time_base)))
    return path


def _encode_pictures(
    footage: Footage, stream: av.VideoStream, encoding: Encoding
) -> Iterator[av.Packet[av.VideoStream]]:
    context = stream.codec_context
    context.width, context.height = encoding.width, encoding.height
    context.pix_fmt = encoding.pixels
    context.gop_size, context.max_b_frames = encoding.gop, encoding.b_frames
    context.thread_count = 1
    if encoding.video == "libx264":
        context.options = {"preset": "superfast"}
    else:
        context.bit_rate = 20 * encoding.width * encoding.height
    context.options.update(encoding.video_options)

    def encode() -> Iterator[av.Packet[av.VideoStream]]:
        for index in range(math.ceil(footage.seconds * encoding.rate - _EPSILON_SECONDS)):
            frame = _to_video_frame(footage.render_image(float(index / encoding.rate)))
            frame.pts, frame.time_base = index, 1 / Fraction(encoding.rate)
            yield from stream.encode(frame)
        yield from stream.encode(None)

    return encode()


def _encode_sound(footage: Footage, stream: av.AudioStream) -> Iterator[av.Packet[av.AudioStream]]:
    if stream.codec_context.name == "aac":
        stream.codec_context.options = {"aac_coder": "fast"}
    for sound in render_sounds(footage, block_seconds=1.0):
        frame = av.AudioFrame.from_ndarray(sound.samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
        frame.pts = round(sound.time * SAMPLE_RATE)
        yield from stream.encode(frame)
    yield from stream.encode(None)


def render_pictures(
    footage: Footage, spacing: float = 0.04, start: float = 0.0, duration: float = 0.04
) -> Iterator[Picture]:
    """The pictures that ingest would output for `footage`, without a codec."""
    for time in np.arange(0, footage.seconds - _EPSILON_SECONDS, max(spacing, duration)).tolist():
        frame = _to_video_frame(footage.render_image(time))
        luma = make_thumbnail(frame)
        yield Picture(StreamTime(start + time), duration, luma, partial(make_detail, frame))


def render_sounds(
    footage: Footage, start: float = 0.0, block_seconds: float = 0.2
) -> Iterator[Sound]:
    total, block = round(footage.seconds * SAMPLE_RATE), round(block_seconds * SAMPLE_RATE)
    for first in range(0, total, block):
        times = np.arange(first, min(first + block, total)) / SAMPLE_RATE
        samples = footage.render_wave(times).astype(np.float32)
        yield Sound(StreamTime(start + first / SAMPLE_RATE), samples)
