"""The console's HTML."""

from datetime import datetime, timedelta
from math import floor
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from starlette.requests import Request
from starlette.responses import HTMLResponse

from monitor.events import format_rfc3339
from monitor.ingest import MEDIA_SUFFIXES
from monitor.reports import PLAN_SUFFIXES
from monitor.sheets import MAX_BYTES
from monitor.web.charts import list_value_ticks
from monitor.web.comparison import compute_crop, to_aired_time
from monitor.web.query import Json, get_viewer_zone
from monitor.web.time_axis import TimeAxis
from monitor.web.uploads import MAX_MEDIA_BYTES, format_size


def capitalise_text(text: str) -> str:
    return text[:1].upper() + text[1:]


def _measure_seconds(item: Json) -> float:
    start, end = (datetime.fromisoformat(item[edge]) for edge in ("started_at", "ended_at"))
    return (end - start).total_seconds()


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:,.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _add_seconds(time: str, seconds: float) -> str:
    return format_rfc3339(datetime.fromisoformat(time) + timedelta(seconds=seconds))


@pass_context
def _format_local_time(context: Context, time: str, timespec: str = "seconds") -> str:
    local = datetime.fromisoformat(time).astimezone(context["zone"])
    return local.replace(tzinfo=None).isoformat(" ", timespec)


_TEMPLATES = Environment(
    loader=PackageLoader("monitor.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "TimeAxis": TimeAxis,
    "list_value_ticks": list_value_ticks,
    "MEDIA_UPLOAD": {"suffixes": sorted(MEDIA_SUFFIXES), "max_bytes": MAX_MEDIA_BYTES},
    "PLAN_UPLOAD": {"suffixes": PLAN_SUFFIXES, "max_bytes": MAX_BYTES},
}
_TEMPLATES.filters |= {
    "segment": lambda id: quote(id, safe=""),
    "sentence": capitalise_text,
    "date_time": _format_local_time,
    "seconds": _measure_seconds,
    "duration": _format_duration,
    "aired_time": to_aired_time,
    "crop": compute_crop,
    "add_seconds": _add_seconds,
    "percent": lambda share: f"{floor(1000 * share + 1e-6) / 10:g}%",
    "period": lambda hours: f"{hours:g} h" if hours >= 1 else f"{60 * hours:g} min",
    "grouped": "{:,}".format,
    "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
    "amount": lambda amount: "" if amount is None else f"{amount:,.2f}",
    "size": format_size,
    "query": lambda values: f"?{urlencode(values, doseq=True)}",
}


def render_page(request: Request, name: str, values: Json, status: int = 200) -> HTMLResponse:
    params = request.query_params

    def build_link(**changes: object) -> str:
        kept = [(key, value) for key, value in params.multi_items() if key not in changes]
        return "?" + urlencode([pair for pair in (*kept, *changes.items()) if pair[1]])

    context: Json = {
        "params": params,
        "path_params": request.path_params,
        "build_link": build_link,
        "section": name,
        "access": request.state,
        "zone": get_viewer_zone(request),
    }
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(values | context), status)
