"""Sound packets to blocks of mono samples."""

import av
import numpy as np

from monitor.ingest.decode.loudness_meter import LoudnessMeter
from monitor.ingest.decode.polarity import PolarityCorrector
from monitor.ingest.demux.tracks import Packet, SoundTrack
from monitor.media import SAMPLE_RATE, Sound
from monitor.times import StreamTime

_MAX_DRIFT_SECONDS = 0.015
"""Times come from the sample count, until it differs from the timestamps by this much."""


class SoundDecoder:
    """Resamples in blocks, because a call's overhead equals the cost of one packet's samples."""

    def __init__(
        self, track: SoundTrack, not_before: StreamTime, meter: LoudnessMeter | None = None
    ) -> None:
        self._meter = meter if track.number == 0 else None
        self.error_count = self.consecutive_failure_count = 0
        self.has_decoded = False
        self._track, self.end = track, not_before
        self._input_format: tuple[str, str, int] | None = None
        self._fifo, self._polarity = av.AudioFifo(), PolarityCorrector()
        self._resampler = av.AudioResampler()
        self._next_input_time = self._next_output_time = not_before

    def decode_packet(
        self, packet: Packet, time: StreamTime, block_seconds: float = 1.0
    ) -> list[Sound]:
        try:
            frames = self._track.decoder.decode(packet)
        except av.FFmpegError:
            self.error_count += 1
            self.consecutive_failure_count += 1
            return []
        self.consecutive_failure_count, self.has_decoded = 0, True
        if frames and (first := frames[0].pts) is not None and (stamp := packet.pts) is not None:
            # The decoder moves a frame's time past the encoder's priming samples.
            time += (first - stamp) * self._track.tick_seconds
        sounds = []
        for frame in frames:
            rate = frame.sample_rate
            input_format = (frame.format.name, frame.layout.name, rate)
            has_drifted = abs(time - self._next_input_time) > _MAX_DRIFT_SECONDS
            if has_drifted or input_format != self._input_format:
                sounds += self.flush_samples()
                self._input_format = input_format
                self._next_input_time = self._next_output_time = time
            frame.pts = None
            self._fifo.write(frame)
            seconds = frame.samples / rate
            time += seconds
            self._next_input_time += seconds
            if self._fifo.samples >= block_seconds * rate:
                sounds += self._build_blocks(self._resample_pending())
        return sounds

    def flush_samples(self) -> list[Sound]:
        sounds = []
        if self._input_format:
            sounds = self._build_blocks(self._resample_pending() + self._resampler.resample(None))
        self._input_format, self._fifo = None, av.AudioFifo()
        # FFmpeg normalises a downmix to an integer format, so six loud channels do not clip.
        self._resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
        return sounds

    def _resample_pending(self) -> list[av.AudioFrame]:
        if not (block := self._fifo.read()):
            return []
        if self._meter:
            self._meter.add_block(block, self._next_input_time)
        self._polarity.correct_block(block)
        try:
            return self._resampler.resample(block)
        except av.FFmpegError:
            self.error_count += 1
            return []

    def _build_blocks(self, frames: list[av.AudioFrame]) -> list[Sound]:
        if not frames:
            return []
        samples = np.concatenate(
            [np.frombuffer(memoryview(each.planes[0]), np.int16, each.samples) for each in frames]
        )
        repeated = max(0, round((self.end - self._next_output_time) * SAMPLE_RATE))
        time = self._next_output_time + repeated / SAMPLE_RATE
        self._next_output_time += len(samples) / SAMPLE_RATE
        if repeated >= len(samples):
            return []
        self.end = self._next_output_time
        return [Sound(time, samples[repeated:] * np.float32(1 / 32768), self._track.number)]
