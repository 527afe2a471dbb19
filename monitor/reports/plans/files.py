"""The watched plans: those in `plans.folder`, and those uploaded to the state directory."""

from pathlib import Path
from typing import NamedTuple

from monitor.config import Config
from monitor.reports.periods import ChannelCalendars
from monitor.reports.plans.reader import PlanOptions

PLAN_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")
DATE_ORDERS = ("dmy", "mdy", "ymd")


class PlanFile(NamedTuple):
    path: Path
    date_order: str | None = None
    """Overrides `plans.date_order`."""
    is_uploaded: bool = False

    def build_options(self, config: Config) -> PlanOptions:
        calendars = ChannelCalendars.from_config(config)
        return PlanOptions.from_settings(config.plans, calendars, date_order=self.date_order)


def get_upload_directory(state_dir: Path, date_order: str | None) -> Path:
    """A subdirectory records the date order that was given with an upload."""
    return state_dir / "plans" / (date_order or "")


def list_plan_files(config: Config) -> list[PlanFile]:
    """Raises OSError if `plans.folder` is unreadable."""
    paths = sorted(config.plans.folder.iterdir()) if config.plans else []
    files = list(map(PlanFile, paths))
    for order in (None, *DATE_ORDERS):
        paths = sorted(get_upload_directory(config.state_dir, order).glob("*"))
        files += (PlanFile(path, order, is_uploaded=True) for path in paths)
    return [file for file in files if is_plan_name(file.path.name)]


def is_plan_name(name: str) -> bool:
    # Hidden files are partial copies, and `~$` files are Excel's locks.
    return name.lower().endswith(PLAN_SUFFIXES) and not name.startswith((".", "~$"))
