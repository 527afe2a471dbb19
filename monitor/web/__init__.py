"""The console, and the JSON API under it."""

from monitor.web.app import create_app
from monitor.web.auth import has_bearer_token
from monitor.web.daemon_api import ChannelStatus, DaemonApi, Evidence, Occurrence, Watchlist

__all__ = [
    "ChannelStatus",
    "DaemonApi",
    "Evidence",
    "Occurrence",
    "Watchlist",
    "create_app",
    "has_bearer_token",
]
