"""Play one broadcast through seeded random schedules of faults, on a stepped clock."""

import argparse
import gc
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.markdown import print_table
from tests.daemon.simulation import ACCEPTED_OUTCOMES, build_scenarios, simulate_seed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    totals, max_errors = defaultdict(Counter), defaultdict(float)
    with tempfile.TemporaryDirectory() as name:
        scenarios = build_scenarios(Path(name))
    for seed in range(options.first_seed, options.first_seed + options.count):
        with tempfile.TemporaryDirectory() as name:
            schedule, outcomes, error = simulate_seed(seed, scenarios, Path(name))
        if seed == options.first_seed:
            gc.freeze()  # As in a worker, which collects garbage at each connection.
        kind = schedule.source_kind
        totals[kind] += outcomes + Counter(Schedules=1)
        max_errors[kind] = max(max_errors[kind], error)
        if outcomes.keys() - ACCEPTED_OUTCOMES:
            print(f"seed {seed}: {dict(outcomes)} in {schedule}", file=sys.stderr)
    overall = sum(totals.values(), Counter())
    print_table(
        [
            {
                "Source": kind,
                **{name: counts[name] for name in sorted(overall)},
                "Largest time error (s)": f"{max_errors[kind]:.2f}",
            }
            for kind, counts in sorted(totals.items())
        ]
    )
    sys.exit(bool(overall.keys() - ACCEPTED_OUTCOMES - {"Schedules"}))


if __name__ == "__main__":
    main()
