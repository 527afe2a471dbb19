"""The archive: whether it finds what a scan finds, its size, and the cost of a search.

python -m benchmarks.archive parity SUITE... [--directory DIR]
python -m benchmarks.archive search SUITE... --photos DIR [--days 9 90] [--directory DIR]

For `search`, a day has each suite once. The rest is their shots, mirrored and cropped at random,
under their sound at a random speed and pitch. So it never repeats, and is skewed as they are.
Building a day takes minutes: beyond `--distinct-days`, days are copies in files of their own.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from copy import replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.markdown import print_table
from benchmarks.suites import Suite
from benchmarks.synthetic_clips import FingerprintGenerator
from monitor.align import Reference
from monitor.archive import Archive, ChannelArchive, ClipQuery, build_queries
from monitor.archive.block import Rows, encode_block
from monitor.archive.keys import load_alphabet
from monitor.archive.partition import open_partition
from monitor.archive.segments import get_day_directory, read_blocks
from monitor.ingest import Recording
from monitor.scanning.chunks import Chunk, record_chunk
from monitor.span import Span
from monitor.symbols import WHOLE_FRAME, describe_pictures

DAY_SECONDS, BLOCK_SECONDS, FIRST_DAY = 86400, 8, 20_000
PICTURE_TIMES, SOUND_TIMES = np.arange(40) / 5, np.arange(200) / 25
BATCH_CLIP_COUNT, BATCH_DAY_COUNT, PHOTO_COUNT = 1000, 9, 300
CONFIG = """
channels: [{id: tv, source: tv.ts}]
watchlist: [{folder: empty}]
discovery: false
"""


def run_monitor(*arguments):
    return subprocess.check_output([sys.executable, "-m", "monitor", *arguments], text=True)


def is_same_airing(left, right):
    """An unregistered version fits its relatives equally, so either may name it."""
    is_near = all(abs(left[edge] - right[edge]) < 0.5 for edge in ("start", "end"))
    names = ({each["clip"], *each["alternatives"]} for each in (left, right))
    is_related = not left["complete"] and bool(set.intersection(*names))
    is_same_clip = left["clip"] == right["clip"] or is_related
    return is_near and is_same_clip and left["complete"] == right["complete"]


def measure_parity(suite, directory):
    """The recording is imported with no clip registered. `directory` keeps that, and the scan."""
    config, scan_file = directory / "monitor.yaml", directory / "scan.jsonl"
    if not scan_file.exists():
        (directory / "empty").mkdir(parents=True, exist_ok=True)
        config.write_text(CONFIG)
        start = datetime.fromtimestamp(FIRST_DAY * DAY_SECONDS, UTC).isoformat()
        run_monitor("import", "-c", config, "--channel", "tv", "--recorded-at", start, suite.stream)
        command = "scan", "--clips", suite.clips_directory, "--format", "jsonl", suite.stream
        scan_file.write_text(run_monitor(*command))
    found = run_monitor("search", "-c", config, "--format", "jsonl", suite.clips_directory)
    (directory / "search.jsonl").write_text(found)
    scanned, searched = (
        [*map(json.loads, text.splitlines())] for text in (scan_file.read_text(), found)
    )
    return {
        "Suite": suite.name,
        "`scan`": len(scanned),
        "`search`": len(searched),
        "Same": sum(any(is_same_airing(a, b) for b in searched) for a in scanned),
        "MB a day": round(measure_daily_bytes(directory / "state" / "archive" / "tv") / 1e6),
    }


def measure_daily_bytes(channel):
    """Scaled to a day, at which an index has up to 2 words of directory for 32 entries."""
    (run,) = open_partition(channel, FIRST_DAY, compact=True).runs
    index_bytes = sum(table.entries.nbytes for table in run.tables.values()) * 34 / 32
    total_bytes = index_bytes + run.blocks.nbytes + run.blocks["size"].sum()
    return total_bytes / (run.blocks["end"] - run.blocks["start"]).sum() * DAY_SECONDS


def record_suite(suite):
    manifest = replace(suite.build_manifest(), clips={})
    return record_chunk(manifest, Chunk(Recording.open(suite.stream))).blocks


def generate_block(random, lumas, sounds):
    size, rate = random.uniform((0.6, 0.8), (1, 1.25))
    (height, width), pan = lumas.shape[1:], np.linspace(*random.uniform(0, 1 - size, (2, 2)), 40)
    rows = ((pan[:, :1] + size * np.arange(height) / height) * height).astype(int)
    columns = ((pan[:, 1:] + size * np.arange(width)[::-1] / width) * width).astype(int)
    first = random.integers(len(lumas) - 20)
    frames = np.array([lumas[first + i // 2][rows[i]][:, columns[i]] for i in range(40)])
    sound = sounds[random.integers(len(sounds) - 250) + (np.arange(200) * rate).astype(int)]
    sound[:, :-1] = np.roll(sound[:, :-1], random.choice((-1, 1)) * random.integers(2, 9), axis=1)
    return encode_block(
        Span(0, BLOCK_SECONDS),
        0.04,
        Rows(PICTURE_TIMES, describe_pictures(frames, WHOLE_FRAME)[:, 0]),
        Rows(PICTURE_TIMES[::2], frames[::2]),
        {0: Rows(SOUND_TIMES, sound)},
    )


def write_day(writer, blocks, day):
    lumas = np.concatenate([each.thumbnails.values for each in blocks if each.thumbnails])
    sounds = np.concatenate([each.sounds[0].values for each in blocks if each.sounds])
    random, pending, start = np.random.default_rng(day), iter(blocks), day * DAY_SECONDS
    while start < (day + 1) * DAY_SECONDS - BLOCK_SECONDS:
        block = next(pending, None) or generate_block(random, lumas, sounds)
        writer.append_block(block.shift_by(start - block.span.start))
        start += block.span.seconds


def copy_day(channel, source_day, day):
    """An index counts from the start of its day, so it stays valid."""
    (directory := get_day_directory(channel, day)).mkdir()
    for path in get_day_directory(channel, source_day).iterdir():
        if path.suffix == ".index":
            shutil.copy(path, directory)
        else:
            shift = (day - source_day) * DAY_SECONDS
            blocks = (block.shift_by(shift).to_bytes() for _, block in read_blocks(path))
            (directory / path.name).write_bytes(b"".join(blocks))


def build_archive(suites, directory, day_count, distinct_count):
    archive, blocks = Archive(directory, math.inf, 10**12), []
    channel = archive.get_directory("tv")
    for index in range(day_count):
        if get_day_directory(channel, FIRST_DAY + index).exists():
            continue
        if index < distinct_count:
            blocks = blocks or [block for suite in suites for block in record_suite(suite)]
            write_day(archive.create_writer("tv"), blocks, FIRST_DAY + index)
            archive.update_indexes(time.time())
        else:
            copy_day(channel, FIRST_DAY + index % distinct_count, FIRST_DAY + index)
    return channel


def generate_queries(real_queries, photos_directory, count):
    """Clips of 30 s, with sound, that never aired."""
    photos = sorted(photos_directory.iterdir())[:PHOTO_COUNT]
    real = [query.clip.fingerprint for query in real_queries]
    generator = FingerprintGenerator(photos, real, load_alphabet())
    return [
        ClipQuery(Reference(name, name, generator.generate_fingerprint(), lambda _: None))
        for name in map(str, range(count))
    ]


def drop_page_cache(directory):
    for path in directory.rglob("*.*"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_search(channel, day_count, queries):
    """Return the wall seconds and the airing count. The clips' keys are computed afresh."""
    start, stored = time.perf_counter(), ChannelArchive(channel)
    queries, days = [ClipQuery(each.clip) for each in queries], stored.list_days()[:day_count]
    count = sum(len(stored.search_day(day, queries).verdicts) for day in days)
    return time.perf_counter() - start, count


def measure_single(channel, day_count, name, queries):
    drop_page_cache(channel)
    cold_seconds, _ = time_search(channel, day_count, queries[:1])
    for query in queries[1:]:
        time_search(channel, day_count, [query])
    seconds, counts = zip(*(time_search(channel, day_count, [q]) for q in queries), strict=True)
    return {
        "Clip": name,
        "Days": day_count,
        "Airings": f"{mean(counts):.0f}",
        "Warm (s)": f"{mean(seconds):.2f}",
        "A day (ms)": f"{1000 * mean(seconds) / day_count:.1f}",
        "Cold, first clip (s)": f"{cold_seconds:.2f}",
    }


def time_command(directory, clip_file):
    """All days, on every core, with the command's start."""
    (config := directory / "monitor.yaml").write_text(CONFIG + "state_dir: .\n")
    (directory / "empty").mkdir(exist_ok=True)
    start = time.perf_counter()
    rows = run_monitor("search", "-c", config, "--format", "jsonl", clip_file).splitlines()
    return {"`monitor search` (s)": f"{time.perf_counter() - start:.1f}", "Airings": len(rows)}


def measure_search(suites, directory, options):
    channel = build_archive(suites, directory, max(options.days), options.distinct_days)
    aired = [query for suite in suites for query in build_queries(suite.build_manifest())]
    absent = generate_queries(aired, options.photos, BATCH_CLIP_COUNT)
    time_search(channel, 1, [aired[0], aired[-1], *absent[-3:]])  # Loads the kernels.
    samples = {"Never aired": absent[:5], "Aired daily": aired[:3]}
    print_table(
        [measure_single(channel, n, *each) for each in samples.items() for n in options.days]
    )
    print_table([time_command(directory, suites[0].clips[0].file)])
    day_count = min(BATCH_DAY_COUNT, *options.days)
    size_bytes = sum(
        path.stat().st_size for path in get_day_directory(channel, FIRST_DAY).iterdir()
    )
    singles = [time_search(channel, day_count, [query])[0] for query in absent[::20]]
    seconds, false_count = time_search(channel, day_count, absent)
    row = {
        "Days": day_count,
        f"{len(absent)} at once (s)": f"{seconds:.1f}",
        "One by one, from a twentieth (s)": f"{mean(singles) * len(absent):.1f}",
        "False airings": false_count,
        "A day (MB)": round(size_bytes / 1e6),
    }
    print_table([row])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("parity", "search"))
    parser.add_argument("suites", nargs="+", type=Path)
    parser.add_argument("--photos", type=Path, help="for the clips that never aired")
    parser.add_argument("--days", nargs="+", type=int, default=[9, 90])
    parser.add_argument("--distinct-days", type=int, default=1)
    parser.add_argument("--directory", type=Path, help="keeps the archive between runs")
    options = parser.parse_args()
    suites = [Suite(path.absolute()) for path in options.suites]
    with tempfile.TemporaryDirectory() as scratch:
        directory = options.directory or Path(scratch)
        if options.job == "parity":
            print_table([measure_parity(suite, directory / suite.name) for suite in suites])
        elif options.photos:
            measure_search(suites, directory, options)
        else:
            parser.error("search needs --photos")


if __name__ == "__main__":
    main()
