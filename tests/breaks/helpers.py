"""Writes SCTE-35 sections, and multiplexes them into a transport stream."""

from tests.ingest.helpers import TS_PACKET_BYTES, get_pid, split_ts_packets

PMT_PID, CUE_PID = 0x1000, 0x1F4


def append_crc(section):
    crc = 0xFFFFFFFF
    for byte in section:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)
    return section + crc.to_bytes(4)


def build_splice_insert(timestamp, seconds=None, is_out=True, event_id=1):
    flags = 0x4F | is_out << 7 | bool(seconds) << 5
    command = event_id.to_bytes(4) + bytes([0x7F, flags])
    for value in filter(None, (timestamp, seconds)):
        command += (0xFE << 32 | round(value * 90_000)).to_bytes(5)
    command += bytes(4)
    body = bytes(7) + (0xFFF000 | len(command)).to_bytes(3) + b"\x05" + command + bytes(2)
    return append_crc(b"\xfc" + (0x3000 | len(body) + 4).to_bytes(2) + body)


def insert_cues(stream, sections):
    """`sections` maps a fraction of the stream's length to the section that is sent there."""
    packets = [
        _add_cue_stream(each) if get_pid(each) == PMT_PID else each
        for each in split_ts_packets(stream)
    ]
    for counter, (fraction, section) in enumerate(sections.items()):
        header = (0x47400010 | CUE_PID << 8 | counter % 16).to_bytes(4)
        packets.insert(round(fraction * len(packets)), _build_packet(header, section))
    return b"".join(packets)


def _build_packet(header, section):
    return (header + b"\0" + section).ljust(TS_PACKET_BYTES, b"\xff")


def _add_cue_stream(packet):
    old = packet[8 : 4 + (int.from_bytes(packet[6:8]) & 0xFFF)]
    body = old[:7] + (int.from_bytes(old[7:9]) + 6).to_bytes(2) + b"\x05\x04CUEI" + old[9:]
    body += b"\x86" + (0xE000 | CUE_PID).to_bytes(2) + b"\xf0\0"
    section = b"\x02" + (0xB000 | len(body) + 4).to_bytes(2) + body
    return _build_packet(packet[:4], append_crc(section))
