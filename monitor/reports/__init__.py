"""Reports on the event log. This package must import neither numpy nor numba."""

from monitor.breaks import AdBreak, BreakItem
from monitor.reports.ad_time import AdTime, VoiceShare, compute_share_of_voice, measure_ad_seconds
from monitor.reports.coverage import Coverage
from monitor.reports.evaluation import MISTAKE_COLUMNS, evaluate_airings, save_plot
from monitor.reports.labels import LabelSelector
from monitor.reports.log_queries import AiringRow, EventLogReader, open_event_log_reader
from monitor.reports.periods import Calendar, ChannelCalendars
from monitor.reports.plans.booking import Booking, Plan
from monitor.reports.plans.cells import parse_share
from monitor.reports.plans.files import (
    DATE_ORDERS,
    PLAN_SUFFIXES,
    PlanFile,
    get_upload_directory,
    is_plan_name,
    list_plan_files,
)
from monitor.reports.plans.mapping import PlanMapping, read_mapping
from monitor.reports.plans.reader import PlanOptions, read_plan
from monitor.reports.reconciliation.assignment import classify_airing
from monitor.reports.reconciliation.checker import PlanChecker, PlanStatus, Shortfall
from monitor.reports.reconciliation.rows import (
    ORDER_COLUMNS,
    OUTCOME_COLUMNS,
    OUTCOME_TABLE_COLUMNS,
    build_order_rows,
    build_outcome_rows,
    build_unscheduled_rows,
)
from monitor.reports.reconciliation.verdicts import Outcome, reconcile_plan, select_outcomes
from monitor.reports.summary import BREAK_COLUMNS, LIST_COLUMNS, TOTAL_COLUMNS, Scope, Summary
from monitor.reports.truth import TrueAiring, read_truth
from monitor.span_set import SpanSet

__all__ = [
    "BREAK_COLUMNS",
    "DATE_ORDERS",
    "LIST_COLUMNS",
    "MISTAKE_COLUMNS",
    "ORDER_COLUMNS",
    "OUTCOME_COLUMNS",
    "OUTCOME_TABLE_COLUMNS",
    "PLAN_SUFFIXES",
    "TOTAL_COLUMNS",
    "AdBreak",
    "AdTime",
    "AiringRow",
    "Booking",
    "BreakItem",
    "Calendar",
    "ChannelCalendars",
    "Coverage",
    "EventLogReader",
    "LabelSelector",
    "Outcome",
    "Plan",
    "PlanChecker",
    "PlanFile",
    "PlanMapping",
    "PlanOptions",
    "PlanStatus",
    "Scope",
    "Shortfall",
    "SpanSet",
    "Summary",
    "TrueAiring",
    "VoiceShare",
    "build_order_rows",
    "build_outcome_rows",
    "build_unscheduled_rows",
    "classify_airing",
    "compute_share_of_voice",
    "evaluate_airings",
    "get_upload_directory",
    "is_plan_name",
    "list_plan_files",
    "measure_ad_seconds",
    "open_event_log_reader",
    "parse_share",
    "read_mapping",
    "read_plan",
    "read_truth",
    "reconcile_plan",
    "save_plot",
    "select_outcomes",
]
