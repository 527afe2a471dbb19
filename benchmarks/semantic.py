"""Repeat the semantic paper's experiment, and put the defaults and the aligner to the same test."""

import json
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.markdown import print_table
from benchmarks.semantic_footage import (
    HARD_TREATMENTS,
    PAPER_TREATMENTS,
    compute_query_signature,
    find_min_distances,
    load_semantic_search,
    make_copy,
    parse_arguments,
    split_spots,
)
from benchmarks.semantic_tags import measure_precision, prepare_photo_tagger
from monitor.semantic.search import PAPER_LIMIT, SemanticSearch
from monitor.semantic.sqfd import MAX_DISTANCE
from monitor.watchlist import Clip

THRESHOLDS = (0.01, 0.03, 0.05, 0.07, 0.09, 0.1, 0.11, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
FALSE_ALARM_COST = 2


@dataclass(frozen=True)
class Copy:
    file: Path
    clip: str
    treatment: str


@dataclass(frozen=True)
class Point:
    """The paper's method at one tag threshold."""

    threshold: float
    precision: float
    tags_per_shot: float
    found: int
    false: int
    ndcr: float
    best_ndcr: float


def sweep_thresholds(
    search: SemanticSearch, corpus: Path, spots: Sequence[Path], copies: Sequence[Copy]
) -> list[Point]:
    tag_photos = prepare_photo_tagger(search, corpus)
    strategy = search.by_tags
    clips = {spot.stem: strategy.index_clip(Clip(spot.stem, spot)) for spot in spots}
    queries = {copy.file: compute_query_signature(strategy, copy.file) for copy in copies}
    true_pairs = {(copy.file, copy.clip) for copy in copies}
    hours = [sum(video.end for video in side.values()) / 3600 for side in (clips, queries)]
    shots = np.concatenate([clip.rows for clip in clips.values()])

    def measure(threshold: float) -> Point:
        tagger = search.build_tagger(threshold)
        method = replace(strategy.method, build_metric=tagger.build_metric, limit=MAX_DISTANCE)
        distances = find_min_distances(queries, clips, method)

        def score(limit: float) -> tuple[int, int, float]:
            matched = {pair for pair, distance in distances.items() if distance < limit}
            found, false = len(matched & true_pairs), len(matched - true_pairs)
            return found, false, 1 - found / len(copies) + FALSE_ALARM_COST * false / np.prod(hours)

        return Point(
            threshold,
            measure_precision(tag_photos(threshold))["Precision"],
            float(np.mean([len(tags) for tags in tagger.compute_tags(shots)])),
            *score(PAPER_LIMIT),
            min((score(limit)[2] for limit in distances.values()), default=1.0),
        )

    return [measure(threshold) for threshold in THRESHOLDS]


def plot_curves(curves: Mapping[str, Sequence[Point]], file: Path) -> None:
    panels = {
        "precision": "Annotation precision",
        "tags_per_shot": "Tags for each shot",
        "ndcr": f"NDCR at the paper's limit, {PAPER_LIMIT}",
        "best_ndcr": "NDCR at the best limit",
    }
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    for axes, (field, title) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        axes.axvspan(0.01, 0.11, color="0.92", label="The paper's safe range")
        for name, points in curves.items():
            axes.plot(THRESHOLDS, [getattr(point, field) for point in points], ".-", label=name)
        axes.set(title=title, xlabel="Tag threshold", ylim=(0, None))
    figure.axes[1].legend()
    figure.axes[2].set(yscale="symlog", ylim=(0, 1e5))
    figure.savefig(file, dpi=80)


def match_semantically(
    search: SemanticSearch, spots: Sequence[Path], copies: Sequence[Copy]
) -> set[tuple[Path, str]]:
    strategy = search.by_codes
    clips = {spot.stem: strategy.index_clip(Clip(spot.stem, spot)) for spot in spots}
    queries = {copy.file: compute_query_signature(strategy, copy.file) for copy in copies}
    return set(find_min_distances(queries, clips, strategy.method))


def match_with_aligner(
    spots: Sequence[Path], copies: Sequence[Copy], work: Path
) -> set[tuple[Path, str]]:
    """The copies have no sound, so only the picture counts. A partial airing counts as found."""
    directory = work / "clips"
    directory.mkdir(exist_ok=True)
    for spot in spots:
        shutil.copyfile(spot, directory / spot.name)
    command = [sys.executable, "-m", "monitor", "scan", "--clips", directory, "--format", "jsonl"]
    lines = subprocess.check_output([*command, *(copy.file for copy in copies)]).splitlines()
    return {(Path(airing["recording"]), airing["clip"]) for airing in map(json.loads, lines)}


def print_comparison(found: Mapping[str, set[tuple[Path, str]]], copies: Sequence[Copy]) -> None:
    def format_cell(name: str, pairs: set[tuple[Path, str]]) -> str:
        hits = found[name] & pairs
        gained = hits - found.get("Aligner", hits)
        return f"{len(hits)} (+{len(gained)})" if gained else str(len(hits))

    rows, heading = [], "Found of 10 (and not by the aligner)"
    for treatment in dict.fromkeys(copy.treatment for copy in copies):
        pairs = {(copy.file, copy.clip) for copy in copies if copy.treatment == treatment}
        rows.append({heading: treatment} | {name: format_cell(name, pairs) for name in found})
    true_pairs = {(copy.file, copy.clip) for copy in copies}
    false = {name: len(pairs - true_pairs) for name, pairs in found.items()}
    print_table([*rows, {heading: "false matches"} | false])


def main() -> None:
    parser = parse_arguments(__doc__)
    parser.add_argument("--plot", type=Path, help="write the plots to this PNG file")
    parser.add_argument("--paper-only", action="store_true", help="only the paper's 40 copies")
    arguments = parser.parse_args()
    corpus, work = arguments.corpus, arguments.work
    spots, _ = split_spots(corpus)
    copies = [
        Copy(make_copy(corpus, work, spot, treatment), spot.stem, treatment)
        for spot in spots
        for treatment in PAPER_TREATMENTS | ({} if arguments.paper_only else HARD_TREATMENTS)
    ]
    papers_copies = [copy for copy in copies if copy.treatment in PAPER_TREATMENTS]
    curves, found = {}, {}
    for name in arguments.sources:
        search = load_semantic_search(corpus, work, name)
        curves[name] = sweep_thresholds(search, corpus, spots, papers_copies)
        print(f"{name}, by tags:\n")
        print_table([{k: round(v, 2) for k, v in asdict(point).items()} for point in curves[name]])
        print()
        found[name] = match_semantically(search, spots, copies)
    if arguments.plot:
        plot_curves(curves, arguments.plot)
    if not arguments.paper_only:
        found = {"Aligner": match_with_aligner(spots, copies, work), **found}
    print_comparison(found, copies)


if __name__ == "__main__":
    main()
