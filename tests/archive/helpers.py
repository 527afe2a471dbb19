from monitor.airings import Engine
from monitor.archive import ChannelArchive, ClipQuery, Recorder, SegmentWriter, merge_results
from monitor.media import Picture
from tests.airings.helpers import build_catalogue, generate_media

NOON = 20_000 * 86400 + 43_200


def record_blocks(items, engine=None):
    engine, blocks = engine or Engine(build_catalogue()), []
    recorder = Recorder(engine.buffer)
    for item in items:
        engine.process_media(item)
        if isinstance(item, Picture):
            recorder.process_picture(item)
        blocks += recorder.seal_blocks()
    engine.flush_results()
    return blocks + recorder.flush_blocks()


def record_footage(footage):
    return record_blocks(generate_media(footage))


def write_blocks(directory, blocks, start=NOON):
    writer = SegmentWriter(directory)
    for block in blocks:
        writer.append_block(block.shift_by(start))


def search_archive(directory, **clips):
    catalogue, archive = build_catalogue(**clips), ChannelArchive(directory)
    queries = [ClipQuery(catalogue.get_reference(i)) for i in catalogue.clip_indices.values()]
    results = (archive.search_day(day, queries) for day in archive.list_days())
    return merge_results(results, {name: bool(clip.picture) for name, clip in clips.items()})


def list_airings(result, start=NOON):
    return [(v.clip, v.complete, v.start - start, v.end - start) for v in result.verdicts]


def list_searched(result, start=NOON):
    return [(round(span.start - start), round(span.end - start)) for span in result.searched]
