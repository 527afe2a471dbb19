"""Discovery: its accuracy on a suite with nothing registered, and its cost as the archive grows.

python -m benchmarks.discovery accuracy SUITE [imported] [live]
python -m benchmarks.discovery cost SUITE [--days 0 9 90] [--entries 10000] [--simulcast 1]
"""

import argparse
import pickle
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.breaks import score_breaks
from benchmarks.markdown import print_table
from benchmarks.suites import Suite
from monitor.airings import Engine
from monitor.archive import Block, Recorder, Rows, SegmentWriter
from monitor.archive.block import encode_block
from monitor.breaks import query_breaks
from monitor.breaks.publishing import store_marks
from monitor.breaks.separators import SeparatorDetector
from monitor.catalogue import AdCatalogue, EntryFilter, get_catalogue_directory, open_database
from monitor.config import Config
from monitor.discovery import SCHEDULE, open_updater
from monitor.discovery.air_store import AirStore
from monitor.discovery.editor import CatalogueEditor
from monitor.discovery.key_index import KeyIndex
from monitor.discovery.keys import Keys, compute_keys
from monitor.discovery.tracks import DecodedBlock, Tracks
from monitor.discovery.window import shift_span
from monitor.ingest import Receiver, Recording
from monitor.outputs import EventLog, open_log_reader
from monitor.scanning import Chunk
from monitor.scanning.chunks import record_chunk
from monitor.span import Span
from monitor.symbols import to_steps
from monitor.watchlist import FingerprintCache, get_user_cache_directory, open_catalogue
from tests.manual_clock import ManualClock

START = 20_000 * 86_400.0
TOLERANCE_SECONDS, SIMULCAST_DELAY_SECONDS = 0.5, 0.7
DAY_SECONDS, POSTINGS_PER_SECOND, SIGHTING_COUNT = 86_400, 12, 2
COLLISION_PROBABILITY = 2**-22


def build_empty_manifest():
    return FingerprintCache(get_user_cache_directory()).index_clips([])[0]


def record_imported(stream):
    return record_chunk(build_empty_manifest(), Chunk(Recording.open(stream))).blocks


def record_live(stream):
    """Decode as a worker does, without waiting."""
    engine, clock = Engine(open_catalogue(build_empty_manifest()), 300), ManualClock()
    receiver, recorder, blocks = Receiver(engine.plan, clock=clock), Recorder(engine.buffer), []
    for packet in Recording.open(stream).read_packets():
        clock.advance(max(receiver.now - clock.monotonic(), 0))
        packet.arrival = clock.monotonic()
        if media := receiver.decode_packet(packet):
            receiver.feed_consumer(media, engine)
            blocks += recorder.seal_blocks()
    receiver.feed_consumer(receiver.flush_media(), engine)
    engine.flush_results()
    first_time = float(blocks[0].pictures.times[0]) if blocks[0].pictures else 0
    return [block.shift_by(-first_time) for block in blocks + recorder.flush_blocks()]


@contextmanager
def open_state(state_dir):
    config = Config.model_construct(channels=(), watchlist=(), state_dir=state_dir)
    with EventLog(state_dir) as log, open_updater(config, log) as updater:
        yield updater


def load_blocks(suite, mode, directory):
    """Decode once for each directory."""
    if not (path := directory / f"{suite.name}-{mode}.pickle").exists():
        blocks = (record_live if mode == "live" else record_imported)(suite.stream)
        path.write_bytes(pickle.dumps([block.to_bytes() for block in blocks]))
    return list(map(Block.parse, pickle.loads(path.read_bytes())))


def feed_blocks(state_dir, updater, blocks, *, is_live, channels=("one",)):
    """Return the CPU seconds of discovery. Live, a round runs as often as in the daemon.

    Each further channel carries the same air, a little later.
    """
    writers = [SegmentWriter(state_dir / "archive" / channel) for channel in channels]
    cpu_seconds, due = 0.0, 0.0
    for block in blocks:
        for index, writer in enumerate(writers):
            writer.append_block(block.shift_by(START + index * SIMULCAST_DELAY_SECONDS))
        is_last = block is blocks[-1]
        if is_last or (is_live and block.span.end >= due):
            due += SCHEDULE.round_interval_seconds
            started = time.process_time()
            while updater.run_round(channels, lambda *_, end=is_last: end, lambda _: iter(())):
                pass
            cpu_seconds += time.process_time() - started
    return cpu_seconds


def list_occurrences(state_dir):
    with AdCatalogue(state_dir) as catalogue:
        return [
            [(s.start - START, s.end - START) for s in catalogue.list_sightings(entry=entry.id)]
            for entry in catalogue.list_entries()
        ]


def list_breaks(state_dir, blocks):
    detector = SeparatorDetector()
    with EventLog(state_dir, exclusive=False) as log, open_log_reader(state_dir) as db:
        for block in blocks:
            store_marks(log, "one", detector.process_block(block.shift_by(START)))
        breaks = query_breaks(db, Span(START, START + blocks[-1].span.end))
    return [Span(each.start - START, each.end - START) for each in breaks]


def score_entries(entries, truth):
    """An ad is right if one entry has all of its airings, and no other entry is inside it."""
    by_clip = {
        each.clip: [(t.start, t.end) for t in truth if t.clip == each.clip] for each in truth
    }

    def count_overlaps(spans, others):
        return sum(min(b, d) - max(a, c) > 2 for a, b in spans for c, d in others)

    errors = []
    for spans in by_clip.values():
        found = [each for each in entries if count_overlaps(each, spans)]
        if len(found) == 1 and len(found[0]) == len(spans):
            errors.append(np.abs(np.subtract(found[0], sorted(spans))).max())
    airings = [span for spans in by_clip.values() for span in spans]
    return {
        "As one entry": f"{len(errors)} of {len(by_clip)}",
        "With edges within 0.5 s": sum(error <= TOLERANCE_SECONDS for error in errors),
        "Entries outside the ads": sum(not count_overlaps(each, airings) for each in entries),
    }


def measure_accuracy(suite, options):
    for mode in options.modes:
        blocks = load_blocks(suite, mode, options.directory)
        with TemporaryDirectory() as name, open_state(state_dir := Path(name)) as updater:
            feed_blocks(state_dir, updater, blocks, is_live=mode == "live")
            entries, breaks = list_occurrences(state_dir), list_breaks(state_dir, blocks)
            yield {
                "Air": mode,
                **score_entries(entries, suite.truth),
                **score_breaks(breaks, suite.truth_rows),
            }


def synthesise_state(state_dir, blocks, day_count, entry_count):
    """Write the state of `day_count` channels of one day each, none of which repeats `blocks`.

    Indexing that much would take an hour, so the postings are drawn at random. Any two keys are
    equal as often as those of unrelated corpus sound. The air that they point to is the suite's,
    reversed, so that a false seed costs what it would.
    """
    random, past = np.random.default_rng(0), START - 2 * DAY_SECONDS
    whole = Span(blocks[0].span.start, blocks[-1].span.end)
    tracks = Tracks.from_blocks(list(map(DecodedBlock, blocks)), whole)
    queries = np.unique(compute_keys(tracks, is_query=True).values)

    def draw_keys(start, seconds):
        values = random.integers(2**32, size=round(seconds * POSTINGS_PER_SECOND))
        is_shared = random.random(len(values)) < len(queries) * COLLISION_PROBABILITY
        values[is_shared] = random.choice(queries, is_shared.sum())
        return Keys(values, to_steps(start + seconds * random.random(len(values))))

    reversed_blocks = list(map(reverse_block, blocks[:-1]))
    day = [
        block.shift_by(start - block.span.start)
        for start, block in zip(past + np.arange(0, DAY_SECONDS, 8), cycle(reversed_blocks))
    ]
    first_directory = state_dir / "archive" / "past-0"
    writer = SegmentWriter(first_directory)
    for block in day:
        writer.append_block(block)
    with open_database(state_dir, writable=True) as db:
        db.execute("BEGIN")
        air = AirStore(db, state_dir / "archive")
        while air.read_new_blocks("past-0"):
            pass
        air_index, entry_index = (
            KeyIndex(db, get_catalogue_directory(state_dir) / "index", name)
            for name in ("air", "entries")
        )
        for index in range(day_count):
            number = air.get_channel_number(f"past-{index}")
            db.execute(
                "INSERT OR IGNORE INTO blocks SELECT ?, started_at, segment, position, size "
                "FROM blocks WHERE channel = 1",
                [number],
            )
            air_index.add_keys([(number, draw_keys(past, DAY_SECONDS))])
            air_index.delete_unlisted()
        editor, span, parts = CatalogueEditor(db), Span(past + 3, past + 29), []
        for index in range(entry_count):
            exemplar = air.store_exemplar("past-0", Span(past, past + 32))
            parts.append((exemplar, draw_keys(span.start, span.seconds)))
            entry_id = editor.create_entry(
                span, exemplar, air.read_exemplar(1, Span(past, past + 1))
            )
            for slot in range(index * SIGHTING_COUNT, (index + 1) * SIGHTING_COUNT):
                channel, shift = f"past-{slot % day_count}", 30.0 * (slot // day_count)
                editor.add_sighting(entry_id, channel, shift_span(span, shift), shift, 1.0)
        entry_index.add_keys(parts)
        db.executescript(
            "UPDATE entries SET is_published = 1, is_media_due = 0; DELETE FROM outbox;"
        )


def reverse_block(block):
    def reverse_rows(rows):
        return Rows(rows.times, rows.values[::-1, ::-1].copy())

    empty = Rows(np.zeros(0), np.zeros(0))
    pictures = reverse_rows(block.pictures) if block.pictures else empty
    sounds = {key: Rows(r.times, r.values[::-1].copy()) for key, r in block.sounds.items()}
    return encode_block(block.span, block.frame_seconds, pictures, empty, sounds)


def read_private_megabytes():
    line = next(e for e in Path("/proc/self/status").read_text().splitlines() if "RssAnon" in e)
    return int(line.split()[1]) / 1000


def measure_cost(suite, options):
    blocks = load_blocks(suite, "live", options.directory)
    with TemporaryDirectory() as name, open_state(Path(name)) as updater:
        feed_blocks(Path(name), updater, blocks[:60], is_live=True)  # Loads the kernels.
    channels = ["one", *(f"simulcast-{index}" for index in range(1, options.simulcast))]
    for day_count in options.days:
        state_dir = options.directory / f"{suite.name}-{day_count}"
        entry_count = options.entries if day_count else 0
        if day_count and not state_dir.exists():
            with ProcessPoolExecutor(1) as pool:  # So that its memory is not counted.
                pool.submit(synthesise_state, state_dir, blocks, day_count, entry_count).result()
        if options.prepare:
            continue
        with open_state(state_dir) as updater:
            before = read_private_megabytes()
            cpu_seconds = feed_blocks(state_dir, updater, blocks, is_live=True, channels=channels)
            added = read_private_megabytes() - before
        with AdCatalogue(state_dir) as catalogue:
            found_count = catalogue.count_entries(EntryFilter(channel="one"))
        index_bytes = sum(p.stat().st_size for p in state_dir.glob("catalogue/index/*/*"))
        shutil.rmtree(state_dir)
        share = cpu_seconds / blocks[-1].span.end / len(channels)
        yield {
            "Channel-days": day_count,
            "Entries": f"{entry_count:,}",
            "CPU s for an hour": f"{3600 * share:.1f}",
            "Of a core": f"{share:.3%}",
            "New entries": found_count,
            "Memory added (MB)": round(added),
            "Index (MB)": round(index_bytes / 1e6),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=("accuracy", "cost"))
    parser.add_argument("suite", type=Path)
    parser.add_argument("modes", nargs="*", default=["imported", "live"])
    parser.add_argument("--days", type=int, nargs="+", default=[0, 9, 90])
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--simulcast", type=int, default=1, help="Channels with the same air.")
    parser.add_argument("--directory", type=Path, help="Keeps the inputs between runs.")
    parser.add_argument("--prepare", action="store_true", help="Only write the inputs of `cost`.")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        options.directory = options.directory or Path(name)
        measure = measure_accuracy if options.measurement == "accuracy" else measure_cost
        if rows := list(measure(Suite(options.suite), options)):
            print_table(rows)


if __name__ == "__main__":
    main()
