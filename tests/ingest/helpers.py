"""Builders and loopback servers for the ingest tests."""

import math
import shutil
import socket
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

import av
import numpy as np
import pytest

from monitor.clock import SYSTEM_CLOCK
from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.ingest import ChannelDecoder, Receiver, Recording, SourceReader, Timeline
from monitor.media import SAMPLE_RATE, DecodePlan, Gap, Picture, Sound

TS_PACKET_BYTES = 188


@dataclass
class DecodedMedia:
    pictures: list = field(default_factory=list)
    sounds: list = field(default_factory=list)
    gaps: list = field(default_factory=list)

    def add_media(self, media):
        for item in media:
            {Picture: self.pictures, Sound: self.sounds, Gap: self.gaps}[type(item)].append(item)
        return self

    @property
    def times(self):
        return sorted(picture.time for picture in self.pictures)

    @property
    def lost_seconds(self):
        return sum(gap.end - gap.start for gap in self.gaps)

    def get_samples(self, start, end, track=0):
        samples = np.zeros(round(max(end, self.sounds[-1].time + 30) * SAMPLE_RATE))
        for sound in self.sounds:
            if sound.track == track:
                first = round(sound.time * SAMPLE_RATE)
                samples[first : first + len(sound.samples)] = sound.samples
        return samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]

    def measure_picture_error(self, footage, start=0.0, end=math.inf):
        """The worst picture's distance from the footage, which begins at `start`."""
        end = min(end, start + footage.seconds - 0.001)
        pictures = [each for each in self.pictures if start - 0.001 <= each.time < end]
        assert pictures
        return max(
            measure_distance(each.luma, render_luma(footage, each.time - start))
            for each in pictures
        )

    def measure_sound_offset(self, footage, start=0.0, track=0):
        """Return the delay of the footage's sound at 1 s. Fail if that sound is absent."""
        expected = footage.render_wave(1 + np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE)
        found = self.get_samples(start + 0.7, start + 1.8, track)
        scores = np.correlate(found, expected)
        best = int(scores.argmax())
        assert np.corrcoef(found[best : best + len(expected)], expected)[0, 1] > 0.8
        return best / SAMPLE_RATE - 0.3


def render_luma(footage, time):
    return next(stream_builder.render_pictures(footage.cut(round(time * 25) / 25))).luma


def measure_distance(first, second):
    return float(np.sqrt(np.mean((first.astype(float) - second) ** 2)))


def open_decoder(path, plan, program=None, max_bytes=10**8):
    recording = Recording.open(path, program)
    timeline = Timeline(origin=recording.origin)
    return ChannelDecoder(plan, timeline, max_buffered_bytes=max_bytes), recording.read_packets()


def decode_file(path, spacing=0.0, program=None):
    decoder, packets = open_decoder(path, DecodePlan(spacing), program)
    media = DecodedMedia()
    for packet in packets:
        media.add_media(decoder.decode_packet(packet))
    return media.add_media(decoder.flush_media()), decoder


def encode_ts(path, footage, first_second=0, *, options=None, **encoding):
    """The bytes of a transport stream whose timestamps start at `first_second`."""
    options = {
        "output_ts_offset": str(first_second + 1),
        "pes_payload_size": "0",
        **(options or {}),
    }
    return stream_builder.write_footage(
        path, footage, stream_builder.Encoding(container_options=options, **encoding)
    ).read_bytes()


def write_multiplex(path, programmes):
    """`programmes` maps a number to its files. Their streams are copied into one."""
    inputs = [file for files in programmes.values() for file in files]
    arguments, stream = [word for file in inputs for word in ("-i", file)], 0
    for index in range(len(inputs)):
        arguments += ["-map", str(index)]
    for number, files in programmes.items():
        count = 0
        for file in files:
            with av.open(file) as container:
                count += len(container.streams)
        members = "".join(f":st={each}" for each in range(stream, stream + count))
        arguments += ["-program", f"program_num={number}{members}"]
        stream += count
    run_ffmpeg(*arguments, "-c", "copy", path)
    return path


def require_program(name):
    path = shutil.which(name)
    if not path:
        pytest.skip(f"{name} is not installed")
    return path


def run_ffmpeg(*arguments):
    subprocess.run(
        [require_program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)], check=True
    )


def create_certificate(path, name="IP:127.0.0.1", issuer=None):
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")
    subject = ("-subj", f"/CN={path.stem}")
    subject += ("-addext", f"subjectAltName={name}") if name else ()
    subject += ("-CA", issuer, "-CAkey", issuer.with_suffix(".key")) if issuer else ()
    files = ("-out", path, "-keyout", path.with_suffix(".key"))
    command = [require_program("openssl"), "req", "-x509", *key, *subject, *files]
    subprocess.run(command, check=True, capture_output=True)
    return path


def split_ts_packets(data):
    return [data[at : at + TS_PACKET_BYTES] for at in range(0, len(data), TS_PACKET_BYTES)]


def get_pid(packet):
    return int.from_bytes(packet[1:3]) & 0x1FFF


def find_free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(predicate, timeout_seconds=40):
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"predicate still false after {timeout_seconds} s"
        time.sleep(0.02)
    return result


@contextmanager
def run_in_background(target, join_timeout_seconds=30):
    """Run `target(stop)` on a thread for the length of the block."""
    stop = threading.Event()
    thread = threading.Thread(target=target, args=[stop], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(join_timeout_seconds)


def send_paced(data, seconds, send, stop, size=7 * TS_PACKET_BYTES):
    start_time = time.monotonic()
    for at in range(0, len(data), size):
        if stop.wait(max(0, start_time + seconds * at / len(data) - time.monotonic())):
            return
        send(data[at : at + size])


class DatagramSender:
    def __init__(self, host="127.0.0.1", scheme="udp"):
        self.address = host, find_free_port(socket.SOCK_DGRAM)
        self.url = f"{scheme}://{host}:{self.address[1]}"
        self._rtp, self._sequence = scheme == "rtp", 65_500

    def play_stream(self, data, seconds):
        def play(stop):
            with socket.socket(type=socket.SOCK_DGRAM) as out:
                out.setsockopt(
                    socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1")
                )
                send_paced(
                    data,
                    seconds,
                    lambda part: out.sendto(self._wrap_payload(part), self.address),
                    stop,
                )

        return run_in_background(play)

    def _wrap_payload(self, part):
        self._sequence += 1
        return build_rtp_packet(self._sequence, part) if self._rtp else part


def build_rtp_packet(sequence, payload):
    return b"\x80\x21" + (sequence & 0xFFFF).to_bytes(2) + bytes(8) + payload


class ReaderHarness:
    """Reads, reconnects and feeds a receiver for each programme, as a worker does."""

    def __init__(self, source, programs=(None,), spacing=0.2, clock=SYSTEM_CLOCK, **receiver):
        self.reader = SourceReader(source, programs, clock=clock)
        self.receivers = defaultdict(lambda: Receiver(DecodePlan(spacing), **receiver))
        self.channels = defaultdict(DecodedMedia)
        self.receiver, self.media = self.receivers[programs[0]], self.channels[programs[0]]
        self.errors, self.ended = [], False
        # A read from a silent socket ends only at its timeout, and gives nothing more.
        self._running = run_in_background(self._run, join_timeout_seconds=0.3)

    def __enter__(self):
        self._running.__enter__()
        return self

    def __exit__(self, *_):
        self.reader.stop()
        self._running.__exit__(None, None, None)

    def _run(self, stop):
        while not (self.ended or stop.wait(0.05)):
            try:
                for packet in self.reader.read_packets():
                    self.channels[packet.program].add_media(
                        self.receivers[packet.program].decode_packet(packet)
                    )
                self.ended = True
            except UserError as error:
                self.errors.append(str(error))
            finally:
                for number, receiver in list(self.receivers.items()):
                    self.channels[number].add_media(receiver.flush_media())

    def wait_for_frame(self, footage, time, program=None):
        """Return the stream time of the footage's frame at `time`, once it is decoded."""
        expected = [render_luma(footage, time + step / 25) for step in range(6)]
        media = self.channels[program] if program else self.media
        checked_count = 0

        def find_frame_time():
            nonlocal checked_count
            new_pictures = media.pictures[checked_count:]
            checked_count += len(new_pictures)
            errors = [
                (measure_distance(picture.luma, luma), picture.time - step / 25)
                for picture in new_pictures
                for step, luma in enumerate(expected)
            ]
            return [min(errors)[1]] if errors and min(errors)[0] < 2.5 else None

        try:
            return wait_until(find_frame_time)[0]
        except AssertionError:
            pytest.fail(f"not seen; {len(media.pictures)} pictures, errors {self.errors[-3:]}")
