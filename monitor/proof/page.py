"""The proof's HTML page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time, timedelta
from decimal import Decimal
from heapq import nlargest
from math import floor

from jinja2 import Environment, PackageLoader, StrictUndefined

from monitor.proof.blind_spots import Row
from monitor.proof.content import Proof

MAX_BLIND_SPOTS = 200  # The page lists the longest, and the workbook all.


def render_page(proof: Proof, airings: Sequence[Row], files: Mapping[str, str]) -> str:
    templates = Environment(
        loader=PackageLoader("monitor.proof"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "count": "{:,}".format,
        "money": _format_money,
        "duration": _format_duration,
        "date": _format_date,
        "period": _format_period,
        "windows": _format_windows,
        "percent": lambda share: f"{floor(1000 * share + 1e-6) / 10:g}%",
    }
    groups = defaultdict(list)
    for airing in airings:
        groups[airing["clip"], airing["channel"]].append(airing)
    longest = nlargest(MAX_BLIND_SPOTS, proof.blind_spots, key=lambda spot: spot["seconds"])
    return templates.get_template("proof.html").render(
        files,
        proof=proof,
        airings=airings,
        numbers={airing["id"]: airing["number"] for airing in airings},
        total=_count_airings(airings),
        subtotals={key: _count_airings(groups[key]) for key in sorted(groups)},
        blind_spots=sorted(longest, key=lambda spot: (spot["channel"], spot["started_at"])),
    )


def _count_airings(airings: Sequence[Row]) -> Row:
    verdicts = Counter(airing["verdict"] for airing in airings)
    return {
        "airings": len(airings),
        "complete": verdicts["aired"],
        "incomplete": verdicts["partial"] + verdicts["wrong-version"],
        "unconfirmed": verdicts["not-monitored"],
        "seconds": sum(airing["seconds"] for airing in airings),
    }


def _format_money(amount: Decimal | None) -> str:
    """At least two decimals, and never rounded."""
    if amount is None:
        return "–"
    return f"{amount:,.2f}" if amount == round(amount, 2) else f"{amount.normalize():,f}"


def _format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min {seconds} s"


def _format_date(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


def _format_period(period: Sequence[datetime]) -> str:
    start, end = period
    if start.time() == end.time() == time():
        days = dict.fromkeys(map(_format_date, (start, max(start, end - timedelta(days=1)))))
        return f"{' to '.join(days)} ({start.tzinfo})"
    edges = (f"{_format_date(edge)} {edge:%H:%M}" for edge in period)
    return f"{' to '.join(edges)} ({start.tzinfo})"


def _format_windows(windows: Sequence[tuple[datetime, datetime]]) -> tuple[str, str]:
    """Return the days and the times of day."""
    days = list(dict.fromkeys(_format_date(start) for start, _ in windows))
    times = dict.fromkeys(map(_format_times, windows))
    span = days[0] if len(days) == 1 else f"{len(days)} days, {days[0]} to {days[-1]}"
    return span, f"{', '.join(times)} {windows[0][0]:%Z}"


def _format_times(edges: Iterable[datetime]) -> str:
    return "–".join(f"{edge:%H:%M:%S}".removesuffix(":00") for edge in dict.fromkeys(edges))
