"""Scan real transport streams, whole and without their PMT, for a re-encoded excerpt of each.

python -m benchmarks.captures DIRECTORY
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.markdown import print_table
from tests.daemon.helpers import run_monitor
from tests.ingest.helpers import get_pid, split_ts_packets

EXCERPT_SECONDS = 2.0


def run_ffprobe(capture, *arguments):
    command = ["ffprobe", "-v", "quiet", "-of", "json", *arguments, capture]
    return json.loads(subprocess.run(command, capture_output=True).stdout.decode(errors="replace"))


def find_picture_times(capture):
    """The stream with the most pictures, and their times from its first key frame on."""
    entries = "frame=stream_index,key_frame,best_effort_timestamp_time"
    times = {}
    for frame in run_ffprobe(capture, "-select_streams", "v", "-show_entries", entries).get(
        "frames", []
    ):
        if frame["key_frame"] or frame["stream_index"] in times:
            timestamp = frame.get("best_effort_timestamp_time")
            times.setdefault(frame["stream_index"], []).extend(
                [float(timestamp)] if timestamp else []
            )
    return max(times.items(), key=lambda each: len(each[1]), default=(None, []))


def cut_excerpt(capture, programs, clip):
    """FFmpeg's own copy of the middle, at another size. Returns its programme, start and length."""
    index, times = find_picture_times(capture)
    if len(times) < 2:
        return None, None, None
    program = next(each for each in programs if index in [s["index"] for s in each["streams"]])
    sounds = [s["index"] for s in program["streams"] if s.get("channels")][:1]
    start = next(time for time in times if time >= (times[0] + times[-1] - EXCERPT_SECONDS) / 2)
    seconds = min(EXCERPT_SECONDS, times[-1] - start)
    span = f"start={start - 0.001}:end={start + seconds - 0.001}"
    command = ["ffmpeg", "-v", "quiet", "-y", "-copyts", "-i", capture]
    for stream in (index, *sounds):
        command += ["-map", f"0:{stream}"]
    command += ["-vf", f"trim={span},setpts=PTS-{start}/TB,scale=640:360", "-pix_fmt", "yuv420p"]
    command += ["-af", f"atrim={span},asetpts=PTS-{start}/TB", "-ac", "2", "-crf", "26", clip]
    subprocess.run(command, check=True)
    return program["program_num"], start - times[0], seconds


def scan_excerpt(recording, clips, start, *options):
    result = run_monitor("scan", "--clips", clips, "--format", "jsonl", *options, recording)
    if result.returncode:
        return result.stderr.splitlines()[-1].partition(f"{recording}: ")[2]
    airings = [json.loads(line) for line in result.stdout.splitlines()]
    if not airings:
        return "scanned; nothing found"
    airing = min(airings, key=lambda each: abs(each["start"] - start))
    verdict = "complete" if airing["complete"] else "partial"
    others = f", and {len(airings) - 1} more" if len(airings) > 1 else ""
    return f"{verdict}, {abs(airing['start'] - start):.2f} s off{others}"


def measure_capture(capture, work_directory):
    clips, without_pmt = work_directory / "clips", work_directory / "without_pmt.ts"
    clips.mkdir()
    programs = run_ffprobe(capture, "-show_programs")["programs"]
    number, start, seconds = cut_excerpt(capture, programs, clips / "excerpt.mp4")
    # With no table to choose a programme by, the others must go too.
    others = [each for each in programs if number not in (None, each["program_num"])]
    dropped = {program["pmt_pid"] for program in programs}
    dropped |= {int(stream["id"], 16) for each in others for stream in each["streams"]}
    data = capture.read_bytes()
    without_pmt.write_bytes(
        b"".join(each for each in split_ts_packets(data) if get_pid(each) not in dropped)
    )
    options = ["--program", str(number)] if number else []
    return {
        "Capture": capture.stem,
        "Excerpt (s)": f"{seconds:.1f}" if seconds else "none",
        "As recorded": scan_excerpt(capture, clips, start, *options),
        "Without its PMT": scan_excerpt(without_pmt, clips, start),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="of .ts files")
    rows = []
    for capture in sorted(parser.parse_args().directory.glob("*.ts")):
        with tempfile.TemporaryDirectory() as directory:
            rows.append(measure_capture(capture, Path(directory)))
    print_table(rows)


if __name__ == "__main__":
    main()
