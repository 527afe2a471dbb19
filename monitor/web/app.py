"""The console's routes. docs/console.md and docs/api.md describe them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from monitor.errors import UserError
from monitor.sheets import MAX_BYTES as MAX_PLAN_BYTES
from monitor.web.airing_views import AiringViews
from monitor.web.auth import AuthMiddleware
from monitor.web.break_views import BreakViews
from monitor.web.catalogue_views import CatalogueViews
from monitor.web.channel_views import ChannelViews
from monitor.web.commands import CommandRunner
from monitor.web.daemon_api import DaemonApi
from monitor.web.downloads import Downloads
from monitor.web.endpoints import Action, Page, build_error, handle_error, serve_api
from monitor.web.filters import Filters
from monitor.web.media_endpoints import MediaEndpoints
from monitor.web.plan_views import PlanViews
from monitor.web.query import Json, Query
from monitor.web.search_views import SearchViews
from monitor.web.uploads import MAX_MEDIA_BYTES, delete_staged_uploads
from monitor.web.watchlist_views import WatchlistViews


def create_app(
    daemon: DaemonApi, state_dir: Path, token: str | None, editor_token: str | None = None
) -> Starlette:
    delete_staged_uploads(state_dir)
    filters, commands = Filters(daemon, state_dir), CommandRunner(daemon.config_path)
    channels, watchlist = ChannelViews(daemon, state_dir), WatchlistViews(daemon, state_dir)
    airings, plans = AiringViews(daemon, state_dir, filters), PlanViews(daemon, state_dir, filters)
    media, searches = MediaEndpoints(daemon, state_dir), SearchViews(commands)
    catalogue, breaks = CatalogueViews(daemon, state_dir, filters), BreakViews(state_dir, filters)
    downloads = Downloads(commands, plans.find_plan)

    def get_overview(query: Query) -> Json:
        return channels.get_overview(query) | {"airings": airings.list_latest(8)}

    def list_clip_choices() -> Json:
        return {"clip": sorted(daemon.get_watchlist().clips)}

    pages = {
        "/": Page("channels", get_overview),
        "/timeline": Page("timeline", channels.get_timeline),
        "/airings": Page("airings", airings.list_airings, filters.list_choices),
        "/airings/{id}": Page("airing", airings.get_airing, list_clip_choices),
        "/plans": Page("plans", plans.list_plans),
        "/plans/{name}": Page("plan", plans.get_plan, filters.list_choices),
        "/breaks": Page("breaks", breaks.list_breaks, filters.list_grouping_choices),
        "/catalogue": Page("catalogue", catalogue.list_entries, filters.list_channel_choices),
        "/catalogue/{id}": Page("catalogue_entry", catalogue.get_entry),
        "/search": Page("search", lambda _: {"id": None}, filters.list_channel_choices),
        "/search/{id}": Page("search", searches.get_search, filters.list_channel_choices),
        "/watchlist": Page("watchlist", watchlist.get_watchlist),
    }
    api: dict[str, Callable[[Query], Json | Response]] = {
        "/channels": channels.list_channels,
        "/channels/{channel}/thumbnail": media.get_thumbnail,
        "/channels/{channel}/frame": media.get_channel_frame,
        "/channels/{channel}/export": media.export_range,
        "/timeline": channels.get_timeline,
        "/airings": airings.list_airings,
        "/airings/{id}": airings.get_airing,
        "/airings/{id}/excerpt": media.get_excerpt,
        "/airings/{id}/frame": media.get_excerpt_frame,
        "/airings/{id}/preview": media.get_excerpt_preview,
        "/report": downloads.get_report,
        "/proof": downloads.get_proof,
        "/plans": plans.list_plans,
        "/plans/{name}": plans.get_plan,
        "/plans/{name}/report": downloads.get_plan_report,
        "/plans/{name}/proof": downloads.get_plan_proof,
        "/breaks": breaks.list_breaks,
        "/catalogue": catalogue.list_entries,
        "/catalogue/{id}": catalogue.get_entry,
        "/catalogue/{id}/picture": media.get_entry_picture,
        "/catalogue/{id}/copy": media.get_entry_copy,
        "/catalogue/{id}/preview": media.get_entry_preview,
        "/searches/{id}": searches.get_search,
        "/searches/{id}/report": searches.get_report,
        "/watchlist": watchlist.get_watchlist,
        "/clips/{id}/preview": media.get_master_preview,
        "/clips/{id}/master": media.get_master,
        "/clips/{id}/frame": media.get_master_frame,
        "/repeats": channels.list_repeats,
        "/excerpt": media.cut_excerpt,
    }
    actions = {
        ("POST", "/airings/{id}/corrections"): Action(airings.add_correction),
        ("POST", "/plans"): Action(plans.upload_plan, MAX_PLAN_BYTES),
        ("DELETE", "/plans/{name}"): Action(plans.remove_plan),
        ("POST", "/catalogue/{id}/name"): Action(catalogue.name_entry),
        ("POST", "/catalogue/{id}/ignored"): Action(partial(catalogue.set_ignored, True)),
        ("DELETE", "/catalogue/{id}/ignored"): Action(partial(catalogue.set_ignored, False)),
        ("POST", "/searches"): Action(searches.run_search, MAX_MEDIA_BYTES, is_change=False),
        ("POST", "/clips"): Action(watchlist.upload_master, MAX_MEDIA_BYTES),
        ("DELETE", "/clips/{id}"): Action(watchlist.remove_master),
    }
    auth = Middleware(AuthMiddleware, token, editor_token, build_error)
    return Starlette(
        routes=[
            *(Route(path, page.serve_request) for path, page in pages.items()),
            *(Route(f"/api{path}", partial(serve_api, view)) for path, view in api.items()),
            *(
                Route(f"/api{path}", action.serve_request, methods=[method])
                for (method, path), action in actions.items()
            ),
            Route("/repeats", RedirectResponse("/catalogue", 301)),
            Mount("/static", StaticFiles(packages=[("monitor.web", "static")])),
        ],
        middleware=[auth],
        exception_handlers={HTTPException: handle_error, UserError: handle_error},
    )
