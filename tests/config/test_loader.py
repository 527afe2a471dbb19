import pickle
from pathlib import Path

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from monitor.config import Address, derive_clip_id, load_config, parse_duration
from monitor.errors import UserError

EXAMPLE = """\
channels:
  - id: news
    source: rtsp://encoder.example/news
    delay: 1.5s
  - id: sport
    source: udp://239.0.0.1:1234
    program: 4164
    options: {localaddr: 10.0.0.2}
watchlist:
  - id: cola
    file: clips/cola-summer-30.mp4
    labels: {advertiser: Cola}
    in: 10
    out: 0:40
  - file: clips/Été 2027.mov
  - folder: clips/jingles
zeromq:
  publish: tcp://127.0.0.1:6556
buffer: 1h 30m
evidence:
  quota: 2 GB
"""
EMPTY = "channels: []\nwatchlist: []\n"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("config") / "monitor.yaml"


@pytest.fixture(scope="module")
def load(file):
    def load(text, **options):
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(file, **options)

    return load


def get_error_message(load, text):
    with pytest.raises(UserError) as error:
        load(text)
    return str(error.value)


def test_reads_every_kind_of_value(load, file):
    config = load(EXAMPLE)
    news, sport = config.channels
    cola, summer, jingles = config.watchlist
    assert (news.delay, sport.program, sport.options) == (1.5, 4164, {"localaddr": "10.0.0.2"})
    assert (cola.id, cola.trim_in, cola.trim_out, cola.origin) == ("cola", 10, 40, f"{file}:10")
    assert (summer.id, jingles.folder) == ("Été 2027", file.parent / "clips/jingles")
    assert (config.buffer, config.evidence.quota) == (5400, 2 * 10**9)
    assert (config.state_dir, config.http) == (file.parent / "state", Address("127.0.0.1", 9478))
    assert pickle.loads(pickle.dumps(config)) == config


def test_zones_plans_and_the_archive(load, file):
    channel = "{id: a, source: a.ts, timezone: Asia/Tokyo, day_start: '06:30'}"
    config = load(f"channels: [{channel}]\nwatchlist:\nplans: orders\narchive: off\nretention: 6mo")
    assert str(config.channels[0].timezone) == "Asia/Tokyo"
    assert config.channels[0].day_start.total_seconds() == 6.5 * 3600
    assert (config.plans.folder, config.archive) == (file.parent / "orders", 0)
    assert config.retention == 182.625 * 86_400
    assert pickle.loads(pickle.dumps(config)) == config


def test_the_shipped_example_is_valid():
    assert load_config(Path(__file__).parents[2] / "monitor.yaml").channels


@pytest.mark.parametrize("text", ["NO", "on", "012", "1:30", "1.10", "2026-01-01", "1e3", "null"])
def test_text_stays_as_it_was_typed(load, text):
    entry = f"  - id: {text}\n    file: a.mp4\n    labels:\n      {text}: {text}\n"
    (clip,) = load(f"channels:\nwatchlist:\n{entry}").watchlist
    assert (clip.id, clip.labels) == (text, {text: text})


@pytest.mark.parametrize(
    "saved",
    [EXAMPLE.encode("utf-8-sig"), EXAMPLE.encode("utf-16"), EXAMPLE.replace("\n", " \r\n")],
)
def test_reads_a_file_as_windows_saves_it(load, saved):
    assert load(saved) == load(EXAMPLE)


def test_anchors_and_merges(load):
    channels = "channels:\n- &a {id: a, source: 'udp://x:1', program: 1}\n- {id: b, <<: *a}\n"
    a, b = load(f"{channels}watchlist:").channels
    assert (b.id, b.source, b.program) == ("b", a.source, 1)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("program", "programme", 7, "unknown key 'programme'; did you mean 'program'?"),
        ("watchlist", "Watchlist", 9, "did you mean 'watchlist'?"),
        ("localaddr", "local_addr", 8, "did you mean 'localaddr'?"),
        ("delay", "secrets", 4, "unknown key 'secrets'"),
        ("4164", "BBC", 7, "program: expected a whole number"),
        ("4164", "0", 7, "program: must be greater than or equal to 1"),
        ("4164", "", 7, "program: has no value"),
        ("program: 4164", "transport: sctp", 7, "transport: must be 'tcp' or 'udp'"),
        ("program: 4164", "semantic: yes", 7, "needs 'folksonomy'"),
        ("program: 4164", "id: again", 7, "key 'id' is already on line 5"),
        ("id: sport", "id: news", 5, "'news' is already used on line 2"),
        ("id: sport", "id: a/b", 5, "cannot contain '/'"),
        ("id: cola", "id: Été 2027", 15, "already used on line 10"),
        ("    source: udp://239.0.0.1:1234\n", "", 5, "'source' is missing"),
        ("rtsp://", "rtsp:/", 3, "a URL that starts like rtsp://"),
        ("    delay", "\tdelay", 4, "indent with spaces"),
        ("    delay", "   delay", 4, "check the indentation"),
        ("delay: ", "delay:", 4, "a space after the colon"),
        ("id: news", "id:\xa0news", 3, "line 2 contains a no-break space"),
        ("id: cola", "id: 'cola", 10, "not valid YAML"),
        ("Cola}", "Cola, Inc}", 12, "quote a value that contains a comma"),
        ("out: 0:40", "out: 5", 10, "'out' must come after 'in'"),
        ("0:40", "00:00:40:00", 14, "expected a duration"),
        ("- folder: clips/jingles", "- labels: {}", 16, "either 'file', or else 'folder'"),
        ("- folder: clips/jingles", "- clips/jingles", 16, "such as 'file: ...'"),
        ("1h 30m", "90", 19, "buffer: needs a unit"),
        ("1h 30m", "1,5h", 19, "expected a duration"),
        ("in: 10", "tracks: [7, L]", 13, "tracks: expected a whole number"),
        ("in: 10", "recursive: true", 10, "belongs to a 'folder'"),
        ("1h 30m", "6M", 19, "months or minutes"),
        ("1h 30m", "1y 6m", 19, "months or minutes"),
        ("buffer: 1h 30m", "retention: 6m", 19, "months or minutes"),
        ("buffer: 1h 30m", "archive: 18 M", 19, "months or minutes"),
        ("program: 4164", "timezone: Paris", 7, "unknown time zone 'Paris'"),
        ("program: 4164", "day_start: 6", 7, "a time of day"),
        ("buffer: 1h 30m", "plans: {tolerance: 1m}", 19, "'folder' is missing"),
        ("2 GB", "2", 21, "expected a size"),
        ("127.0.0.1:6556", "*:6556", 18, "beyond loopback it needs 'secret_key'"),
        ("6556", "5557", 17, "the same address"),
        ("6556", "65560", 18, "a port from 1 to 65535"),
        ("buffer: 1h 30m", "http: 0.0.0.0:80", 19, "needs 'http_token'"),
        ("buffer: 1h 30m", "http_editor_token: equal\nhttp_token: equal", 19, "must differ"),
        ("buffer: 1h 30m", "ray: ${MONITOR_UNSET}", 19, "MONITOR_UNSET is not set"),
        ("buffer: 1h 30m", "---", 20, "a second document"),
    ],
)
def test_error_has_file_line_and_cause(load, file, old, new, line, cause):
    message = get_error_message(load, EXAMPLE.replace(old, new))
    assert message.startswith(f"{file}:{line}: ")
    assert cause in message
    assert "\n" not in message


def test_error_list_is_truncated(load):
    lines = get_error_message(load, "channels:\nwatchlist:\n" + "- fiel: a\n" * 30).splitlines()
    assert (len(lines), lines[-1]) == (11, "and 20 more")


def test_a_missing_file(tmp_path):
    with pytest.raises(UserError, match=r"absent\.yaml: .*No such file"):
        load_config(tmp_path / "absent.yaml")


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} {{p: *a{n - 1}, q: *a{n - 1}}}\n" for n in range(1, 60)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "the file is empty"),
        ("labels: é".encode("cp1252") + b" a\n", "save the file as UTF-8"),
        ("#" * 16_000_001, "larger than 16 MB"),
        (ALIAS_BOMB, "aliases expanded"),
        ("- " * 1_000_000, "nested more than"),
        ("channels: &a [*a]", "unknown alias"),
        ("channels:\nwatchlist: [&a {file: a}" + ", *a" * 100_000 + "]", "limit is 100,000"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_limits(load, text, cause):
    assert cause in get_error_message(load, text)


def test_curve_keys_open_the_feed_beyond_loopback(load, monkeypatch):
    public, secret = (key.decode() for key in zmq.curve_keypair())
    text = (
        f"{EMPTY}zeromq:\n  publish: tcp://*:1\n  secret_key: ${{K}}\n  client_keys: ['{public}']"
    )
    assert load(text, credentials=False).zeromq.secret_key is None
    monkeypatch.setenv("K", secret)
    zeromq = load(text).zeromq
    assert (zeromq.publish, zeromq.secret_key) == ("tcp://0.0.0.0:1", secret)
    assert "CURVE key" in get_error_message(load, text.replace(public, public[1:]))


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("1:30", 90), ("1:00:00.5", 3600.5), ("250ms", 0.25), ("2 Days", 172_800)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_any_file_name_gives_an_id_that_fits_a_topic():
    assert derive_clip_id(Path("clips/Cafe\u0301 v1.2\n\udcff.mp4")) == "Café v1.2__"


SYNTAX_FRAGMENTS = [
    *"[]{}:,-#&*!|>'\"%@~?\t\n\0é\x85",
    ": ",
    "- ",
    "${",
    "<<: ",
    "&a ",
    "*a",
    "9" * 400,
]


@given(
    st.lists(
        st.tuples(
            st.integers(0, len(EXAMPLE)), st.integers(0, 12), st.sampled_from(SYNTAX_FRAGMENTS)
        ),
        max_size=4,
    )
)
def test_a_damaged_file_loads_or_is_refused_with_a_line(load, file, edits):
    text = EXAMPLE
    for start, length, fragment in edits:
        text = text[:start] + fragment + text[start + length :]
    try:
        assert load(text).buffer > 0
    except UserError as error:
        assert str(error).removeprefix(f"{file}:").split(":")[0].isdigit()


@given(st.binary(max_size=60))
def test_junk_is_refused(load, file, junk):
    assert get_error_message(load, junk).startswith(f"{file}:")
