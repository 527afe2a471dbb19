"""The clips, copies and signatures that the semantic benchmarks share. All are made once."""

import argparse
import random
import subprocess
from collections.abc import Mapping
from pathlib import Path

from monitor.ingest import read_colour_pictures
from monitor.semantic import References, SemanticSettings, find_matches, open_semantic_search
from monitor.semantic.cache import load_or_compute_signature
from monitor.semantic.search import SemanticSearch
from monitor.semantic.settings import IMAGE_MODEL, SIFT
from monitor.semantic.signatures import Method, Signature
from monitor.semantic.strategy import MatchStrategy
from monitor.watchlist import compute_file_digest

SEED, TEST_CLIPS = 6, 10
SOURCES = ("default", "sift", "dinov2")  # No folksonomy, and the folksonomy with each encoder.
PAPER_TREATMENTS = {
    "blurred": "gblur=sigma=3",
    "brightened": "eq=brightness=0.2",
    "cropped": "crop=iw*0.75:ih*0.75,scale=640:360",
    "inset": "null[clip];[1:v]scale=256:144[inset];[clip][inset]overlay=W-w-16:16:shortest=1",
}
HARD_TREATMENTS = {
    "mirrored": "hflip",
    "rotated 15°": "rotate=15*PI/180",
    "rotated 90°": "transpose=clock",
    "zoomed 2×": "crop=iw/2:ih/2,scale=640:360",
    "re-graded": "hue=h=120:s=2,curves=preset=strong_contrast,eq=gamma=1.8",
}
# Copies lack this much of the start, so that their key frames fall between the clip's.
LOST_SECONDS = 0.25


def parse_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", type=Path, help="holds spots/, programmes/ and folksonomy/")
    parser.add_argument("work", type=Path, help="keeps copies and signatures between runs")
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES)
    return parser


def load_semantic_search(corpus: Path, work: Path, source: str) -> SemanticSearch:
    """Its cache is the one that commands use when `work` is their XDG_CACHE_HOME."""
    folksonomy = None if source == "default" else corpus / "folksonomy"
    model = {"sift": SIFT, "dinov2": IMAGE_MODEL}.get(source)
    return open_semantic_search(SemanticSettings(work / "monitor" / "semantic", folksonomy, model))


def split_spots(corpus: Path) -> tuple[list[Path], list[Path]]:
    """Clips for the test, drawn at random, and the rest, on which everything is chosen."""
    spots = sorted((corpus / "spots").iterdir())
    test = random.Random(SEED).sample(spots, TEST_CLIPS)
    return sorted(test), [spot for spot in spots if spot not in test]


def make_copy(corpus: Path, work: Path, clip: Path, treatment: str) -> Path:
    copy = work / "copies" / f"{clip.stem}, {treatment}.mp4"
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        inset = random.Random(clip.name).choice(sorted((corpus / "programmes").iterdir()))
        draft = work / "draft.mp4"
        command = ["ffmpeg", "-v", "error", "-y", "-ss", LOST_SECONDS, "-i", clip]
        command += ["-stream_loop", "-1", "-i", inset] if treatment == "inset" else []
        command += ["-filter_complex", "[0:v]" + (PAPER_TREATMENTS | HARD_TREATMENTS)[treatment]]
        command += ["-an", "-c:v", "libx264", "-preset", "ultrafast", "-crf", "26", "-threads", "1"]
        subprocess.run([*map(str, command), draft], check=True, stdin=subprocess.DEVNULL)
        draft.replace(copy)
    return copy


def compute_query_signature(strategy: MatchStrategy, video: Path) -> Signature:
    def compute() -> Signature:
        return strategy.compute_signature(
            strategy.cut_query(read_colour_pictures(video, strategy.spacing_seconds))
        )

    name = f"query-{compute_file_digest(video)}.npz"
    return load_or_compute_signature(strategy.cache / name, compute)


def find_min_distances(
    queries: Mapping[Path, Signature], clips: Mapping[str, Signature], method: Method
) -> dict[tuple[Path, str], float]:
    """The smallest distance of each query from each clip that it matches."""
    references, distances = References(clips, method), {}
    for video, signature in queries.items():
        for match in sorted(
            find_matches([signature], references), key=lambda match: -match.distance
        ):
            distances[video, match.clip] = match.distance
    return distances
