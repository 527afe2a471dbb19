"""A console on a real server and event log, with a fake daemon."""

import json
import shutil
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from urllib.error import HTTPError

import httpx2
import pytest

from monitor.catalogue import AdCatalogue, get_copy_path, get_picture_path, open_database
from monitor.config import Address, load_config
from monitor.daemon.supervisor.http_server import open_listener, serve_http
from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.events import Difference
from monitor.ingest import render_still
from monitor.outputs import EventLog, Metrics, Registration
from monitor.semantic import AdHit, AdSearchResult
from monitor.watchlist import Clip, ClipError, FingerprintCache, LintMessage
from monitor.web import ChannelStatus, Evidence, Occurrence, Watchlist, create_app
from tests.catalogue.helpers import add_entry
from tests.outputs.helpers import BASE_TIME, make_airing

MARKUP = '<img src=x onerror="document.title=1"> & ?#%'
EDITOR_TOKEN = "editor token"
EDITOR = {"Authorization": f"Bearer {EDITOR_TOKEN}"}
REGION = {"left": 0.5, "top": 0.75, "right": 0.75, "bottom": 0.875}


@pytest.fixture(scope="session")
def media(tmp_path_factory):
    directory = tmp_path_factory.mktemp("media")
    cola = stream_builder.make_ad(1, 6)
    aired = (
        stream_builder.make_programme(2, 2)
        + cola.cut(0, 4)
        + stream_builder.make_ad(3, 2)
        + stream_builder.make_programme(4, 2)
    )
    clips = [
        Clip(
            "cola",
            stream_builder.write_footage(directory / "cola.mp4", cola),
            {"advertiser": "Cola"},
        ),
        Clip(
            MARKUP,
            stream_builder.write_footage(directory / "bank.mp4", stream_builder.make_ad(5, 3)),
            {MARKUP: MARKUP},
        ),
    ]
    manifest, _ = FingerprintCache(directory / "cache").index_clips(clips)
    return SimpleNamespace(
        clips=manifest.clips,
        excerpt=stream_builder.write_footage(directory / "excerpt.mp4", aired),
        unplayable=stream_builder.write_footage(
            directory / "old.ts", aired, stream_builder.Encoding(video="mpeg2video", audio="ac3")
        ),
    )


class FakeDaemon:
    def __init__(self, media, log, state_dir):
        self.config_path = state_dir / "monitor.yaml"
        self.config_path.write_text(
            "channels: [{id: news, source: news.ts}]\nwatchlist: []\nstate_dir: .\n"
        )
        self.media, self.log = media, log
        self.excerpt = media.excerpt
        self.states = {"news": "up", MARKUP: "down"}
        self.started_at = round(time.time()) - 3600
        log.register_clips(map(Registration.from_clip, media.clips.values()), self.started_at)
        log.mark_watched("news", self.started_at - 60, self.started_at + 7200)
        log.mark_unwatched("news", self.started_at + 600, self.started_at + 960)
        changed = [Difference(kind="picture", start=4, end=6, region=REGION)]
        self.add_airing("whole", 1000)
        details = {"covered": 0.12, "alternatives": ["cola-b"], "compared": ["picture", "detail"]}
        details |= {"loudness_lufs": -20.5, "programme_loudness_lufs": -23.0}
        self.add_airing("changed", 2000, complete=False, differences=changed, **details)
        self.add_airing("marked", 2500, channel=MARKUP, clip=MARKUP, labels={MARKUP: MARKUP})

    def add_airing(self, id, seconds_in, seconds=6, **fields):
        start = self.started_at + seconds_in - BASE_TIME
        if indexed := self.media.clips.get(fields.get("clip", "cola")):
            fields["digest"] = indexed.digest
        self.log.append_events([make_airing(id, start, seconds, **fields)])

    def format_time(self, seconds_in):
        return time.strftime("%FT%TZ", time.gmtime(self.started_at + seconds_in))

    def write_plan(self):
        """One spot aired, two were missed, one is to come, and one row is unreadable."""
        rows = [
            f"4471,{self.format_time(1000)},,news,cola,1,400",
            f"4471,{self.format_time(3000)},{self.format_time(3300)},news,cola,2,250.50",
            f"4472,{self.format_time(9000)},,news,cola,1,400",
            "4472,soon,,news,cola,1,400",
        ]
        (directory := self.config_path.with_name("plans")).mkdir()
        header = "order,time,end time,channel,clip,spots,rate"
        (directory / "week.csv").write_text("\n".join([header, *rows]))

    def fill_catalogue(self):
        """The ad `shoes` has a copy, tags and a version."""
        state_dir, start = self.config_path.parent, self.started_at
        add_entry(state_dir, "boots", 20, ("news", start + 100), ("news", start + 3400))
        sightings = [("news", start + seconds) for seconds in (1006, 2006, 2800)]
        add_entry(state_dir, "shoes", 5, *sightings, links=["boots"])
        with AdCatalogue(state_dir) as catalogue, self.log.begin_transaction() as db:
            db.executemany(
                """INSERT INTO current_sightings (id, channel, entry, started_at, ended_at)
                   VALUES (?, ?, ?, ?, ?)""",
                [(s.id, s.channel, s.entry, s.start, s.end) for s in catalogue.list_sightings()],
            )
        get_copy_path(state_dir, "shoes").parent.mkdir(exist_ok=True)
        shutil.copy(self.media.unplayable, get_copy_path(state_dir, "shoes"))
        get_picture_path(state_dir, "shoes").write_bytes(render_still(self.excerpt, 3))
        with open_database(state_dir, writable=True) as db:
            db.execute("UPDATE entries SET copy_origin = -2 WHERE id = 'shoes'")
        with AdCatalogue(state_dir, writable=True) as catalogue:
            tags, labels = {"sneakers": 0.7, MARKUP: 0.3}, {"advertiser": "Cola"}
            catalogue.annotate_entry("shoes", tags=tags, category="footwear", labels=labels)

    def get_config(self):
        return load_config(self.config_path)

    def list_channels(self):
        reason = "rtsp://user:hunter22@encoder/news: connection refused"
        return [
            ChannelStatus(id, state, reason=reason if state == "down" else None)
            for id, state in self.states.items()
        ]

    def get_watchlist(self):
        problem = ClipError("broken", self.excerpt, MARKUP, labels={"advertiser": "Soap"})
        advice = LintMessage("padding", ("cola",), MARKUP)
        return Watchlist(self.media.clips, [problem], [advice], look_backs={"cola": 0.4})

    def get_thumbnail(self, channel):
        return render_still(self.excerpt, 0) if channel == "news" else None

    def find_repeats(self, channel):
        return [[Occurrence(start, start + 12.5, self.started_at + start) for start in (10, 500)]]

    def find_ads(self, words, limit):
        if words != "running shoes":
            raise UserError("search in words is disabled")
        hits = ("catalogue", "shoes", 0.9), ("watchlist", "cola", 0.5), ("catalogue", "boots", 0.4)
        return AdSearchResult([AdHit(*hit, (), None) for hit in hits], 3)

    def cut_excerpt(self, channel, start, end, output_directory):
        if start < 100:
            raise UserError("those packets are gone")
        self.last_cut = output_directory / "cut.mp4"
        return shutil.copy(self.excerpt, self.last_cut)

    def export_range(self, channel, start, end, output_directory):
        return self.cut_excerpt(channel, start, end, output_directory)

    def find_evidence(self, airing_id):
        if not airing_id.startswith("changed"):
            raise UserError("it fell out of the quota")
        return Evidence(None, self.excerpt, 2.0)


class HttpClient:
    def __init__(self, url, stop):
        self.url, self.stop = url, stop

    def get(self, path, data=None, **headers):
        request = urllib.request.Request(self.url + path, data, headers)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except HTTPError as error:
            response = error
        with response:
            body = response.read()
        return SimpleNamespace(status=response.status, headers=response.headers, body=body)

    def send(self, method, path, headers=EDITOR, **body):
        options = {"headers": headers, "trust_env": False, "timeout": 120}
        return httpx2.request(method, self.url + path, **options, **body)

    def get_json(self, path):
        return json.loads(self.get(path).body)


@pytest.fixture
def daemon(media, tmp_path):
    with EventLog(tmp_path) as log:
        yield FakeDaemon(media, log, tmp_path)


@pytest.fixture
def token():
    return None


@pytest.fixture
def editor_token():
    return EDITOR_TOKEN


@contextmanager
def serve_console(daemon, state_dir, *tokens):
    with ExitStack() as running:
        listener = running.enter_context(open_listener(Address("127.0.0.1", 0)))
        app = create_app(daemon, state_dir, *tokens)
        running.enter_context(serve_http(listener, Metrics(), lambda: None, app))
        yield HttpClient(f"http://127.0.0.1:{listener.getsockname()[1]}", running.close)


@pytest.fixture
def client(daemon, token, editor_token, tmp_path):
    with serve_console(daemon, tmp_path, token, editor_token) as client:
        yield client
