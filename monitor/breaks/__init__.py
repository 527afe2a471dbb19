"""Ad breaks. Reports import this, so `separators` and `publishing`, which load numpy, are apart."""

from monitor.breaks.models import AdBreak, BreakItem, Mark
from monitor.breaks.queries import add_context, query_breaks

__all__ = ["AdBreak", "BreakItem", "Mark", "add_context", "query_breaks"]
