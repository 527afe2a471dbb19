"""Calibrate `match`'s limits: how near does unrelated footage come? No test clip takes part."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_table
from benchmarks.semantic_footage import (
    PAPER_TREATMENTS,
    compute_query_signature,
    find_min_distances,
    load_semantic_search,
    make_copy,
    parse_arguments,
    split_spots,
)
from monitor.semantic import binary_codes
from monitor.semantic.search import SemanticSearch
from monitor.watchlist import Clip


def main() -> None:
    parser = parse_arguments(__doc__)
    # Zooming takes detail away, which makes pictures look most alike.
    parser.add_argument("--treatments", nargs="+", default=(*PAPER_TREATMENTS, "zoomed 2×"))
    arguments = parser.parse_args()
    corpus, work = arguments.corpus, arguments.work
    _, spots = split_spots(corpus)
    treatments = arguments.treatments
    copies = {make_copy(corpus, work, s, each): s.stem for s in spots for each in treatments}
    untreated = (*spots, *sorted((corpus / "programmes").iterdir()))
    sources = copies | {video: video.stem for video in untreated}
    print(f"{len(spots) * (len(sources) - 1) - len(copies):,} unrelated pairs\n")
    rows = []
    for source in arguments.sources:
        search = load_semantic_search(corpus, work, source)
        rows.append({"Source": source, **sweep_limits(search, spots, sources)})
    print_table(rows)


def sweep_limits(
    search: SemanticSearch, spots: Sequence[Path], sources: Mapping[Path, str]
) -> dict[str, object]:
    """Raise each limit in turn, with the other as it is in use, until there is a false match."""
    strategy = search.by_codes
    clips = {spot.stem: strategy.index_clip(Clip(spot.stem, spot)) for spot in spots}
    queries = {video: compute_query_signature(strategy, video) for video in sources}
    still = np.ones((1, binary_codes.CODE_WORDS), np.uint64)
    in_use = {"limit": strategy.method.limit, "still_limit": strategy.method.compute_limit(still)}

    def has_false_match(**limits: float) -> bool:
        matches = find_min_distances(queries, clips, binary_codes.build_method(**(in_use | limits)))
        return any(sources[video] != clip for video, clip in matches)

    row = {}
    for name, value in in_use.items():
        failing = (
            f"{trial:.2f}" for trial in np.arange(0.5, 1, 0.01) if has_false_match(**{name: trial})
        )
        row |= {name: round(value, 2), f"{name} first fails at": next(failing, "never")}
    found = find_min_distances(queries, clips, strategy.method)
    copies = [pair for pair in sources.items() if pair[0].stem != pair[1]]
    return row | {"Copies found": f"{len(found.keys() & copies)} of {len(copies)}"}


if __name__ == "__main__":
    main()
