"""Time `annotate` on one core, and the search over 10,000 clips."""

import os
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from huggingface_hub.constants import HF_HOME

from benchmarks.markdown import print_table
from benchmarks.semantic_footage import load_semantic_search, parse_arguments
from monitor.ingest import read_colour_pictures
from monitor.semantic import References, find_matches
from monitor.semantic.ad_embeddings import serialize_embedding
from monitor.semantic.ad_search import rank_ads
from monitor.semantic.ad_store import open_clip_store
from monitor.semantic.search import SemanticSearch
from monitor.semantic.signatures import Signature
from monitor.semantic.strategy import MatchStrategy
from monitor.watchlist import Clip

CLIP_SECONDS, QUERIES = 30, 9


def measure_annotate_seconds(corpus: Path, work: Path, videos: list[Path], source: str) -> float:
    """CPU time of the whole command, start-up included, with the caches filled."""
    command = [sys.executable, "-m", "monitor", "annotate"]
    command += [] if source == "default" else ["--folksonomy", corpus / "folksonomy"]
    command += ["--model", "sift"] if source == "sift" else []
    environment = os.environ | {"XDG_CACHE_HOME": str(work.absolute()), "HF_HOME": HF_HOME}
    for files in (videos[:1], videos):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*command, *files], check=True, stdout=subprocess.DEVNULL, env=environment)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure_search_milliseconds(
    strategy: MatchStrategy, real: list[Signature], count: int
) -> float:
    """Each clip is 30 s of real key frames in a random order, and each query copies one."""
    random = np.random.default_rng(0)
    rows = np.concatenate([signature.rows for signature in real])
    frames = round(CLIP_SECONDS * len(rows) / sum(signature.end for signature in real))
    rows = rows[strategy.method.build_metric(rows)(rows).diagonal() < 0.1]  # Not plain or untagged.
    times, stride = np.linspace(0, CLIP_SECONDS, frames, endpoint=False), strategy.method.stride
    clips = {
        str(number): Signature(times, CLIP_SECONDS, random.choice(rows, frames))
        for number in range(count)
    }
    # Nearly every pair passes the paper's limit, and listing them is not what is timed here.
    method = replace(strategy.method, limit=0.1) if stride == 1 else strategy.method
    references, taken = References(clips, method), []
    for name in list(clips)[:QUERIES]:
        query = Signature(times[::stride], CLIP_SECONDS, clips[name].rows[::stride].copy())
        start = time.process_time()
        matches = find_matches([query], references)
        taken.append(time.process_time() - start)
        assert name in {match.clip for match in matches}
    return 1000 * statistics.median(taken)


def measure_find_milliseconds(search: SemanticSearch, spots: list[Path], count: int) -> float:
    """A search in words with the model loaded, over `count` clips that repeat the spots."""
    model, taken = search.image_text_model, []
    shots = (search.by_tags.load_clip_signature(Clip(spot.stem, spot)).rows for spot in spots)
    embeddings = cycle([serialize_embedding(model, rows) for rows in shots])
    digests = {str(number): str(number) for number in range(count)}
    with TemporaryDirectory(dir="/dev/shm") as directory:
        with open_clip_store(Path(directory)) as store:
            for digest in digests:
                store.write_clip(digest, (), None, next(embeddings))
        for words in ("running shoes", "chocolate", "a yellow car", "wristwatch", "laptop"):
            start = time.process_time()
            assert rank_ads(Path(directory), digests, model, words, 50).hits
            taken.append(time.process_time() - start)
    return 1000 * statistics.median(taken)


def main() -> None:
    arguments = parse_arguments(__doc__).parse_args()
    corpus, work = arguments.corpus, arguments.work
    spots = sorted((corpus / "spots").iterdir())
    seconds = sum(
        max(picture.time for picture in read_colour_pictures(spot, 0.5)) for spot in spots[::4]
    )
    rows = {}
    for source in arguments.sources:
        speed = seconds / measure_annotate_seconds(corpus, work, spots[::4], source)
        rows[f"`annotate`, {source}, 360p"] = f"{speed:.0f}× real time"
    search = load_semantic_search(corpus, work, arguments.sources[0])
    for name, strategy in (("traits", search.by_codes), ("tags", search.by_tags)):
        real = [strategy.index_clip(Clip(spot.stem, spot)) for spot in spots]
        for count in (1_000, 10_000):
            taken = measure_search_milliseconds(strategy, real, count)
            rows[f"A 30 s query by {name}, {count:,} clips"] = f"{taken:.1f} ms"
    for count in () if search.folksonomy else (1_000, 10_000):
        taken = measure_find_milliseconds(search, spots, count)
        rows[f"A search in words, {count:,} clips"] = f"{taken:.0f} ms"
    print_table([{"On one core": job, "Speed": speed} for job, speed in rows.items()])


if __name__ == "__main__":
    main()
