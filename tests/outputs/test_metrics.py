from prometheus_client.parser import text_string_to_metric_families

from monitor.events import Break
from monitor.outputs import Metrics
from monitor.outputs.metrics import MAX_CLIP_SERIES
from tests.outputs.helpers import make_airing, make_detected, make_signal, make_utc


def scrape_metrics(metrics):
    families = text_string_to_metric_families(metrics.render_text().decode())
    return {
        (sample.name.removeprefix("monitor_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_channel_series_lifecycle():
    name = 'news "24"\\'
    metrics = Metrics()
    metrics.set_channels([name])
    assert (
        scrape_metrics(metrics)["airings_total", name, "true"]
        == scrape_metrics(metrics)["channel_up", name]
        == 0
    )
    late = make_detected("a-1", channel=name).model_copy(update={"time": make_utc(0.5)})
    metrics.observe_events(
        [make_signal("black", name), late, make_airing("a-1", channel=name, complete=False)]
    )
    metrics.record_watched(name, 100, 101)
    metrics.record_watched(name, 100, 103)
    metrics.set_channels([name, "sport"])
    seen = scrape_metrics(metrics)
    assert seen["channel_up", name] == seen["channel_fault", name, "black"] == 1
    assert (seen["airings_total", name, "false"], seen["watched_seconds_total", name]) == (1, 3)
    assert seen["detection_delay_seconds_sum",] == 0.5
    metrics.set_channels([])
    metrics.increment_counter(name, "reconnects")
    assert not any(name in series for series in scrape_metrics(metrics))


def test_clip_series_are_bounded_and_sum_to_total():
    metrics = Metrics()
    clips = [f"ad {n}" for n in range(10_000)]
    metrics.set_clips(clips)
    metrics.observe_events(make_airing("a-1", clip=clip) for clip in clips[:2000])
    assert scrape_metrics(metrics)["clip_airings_total", "ad 0"] == 0
    counts = [
        value for key, value in scrape_metrics(metrics).items() if key[0] == "clip_airings_total"
    ]
    assert (len(counts), sum(counts)) == (MAX_CLIP_SERIES + 1, 2000)


def test_lip_sync_is_that_of_the_latest_live_airing():
    metrics = Metrics()
    metrics.set_channels(["news"])
    past = make_airing("a-2", lip_sync_seconds=0.9, look_back=True)
    metrics.observe_events([make_airing("a-1", lip_sync_seconds=-0.2), past, make_airing("a-3")])
    assert scrape_metrics(metrics)["lip_sync_seconds", "news"] == -0.2


def test_revised_break_adds_only_its_growth():
    def make_break(id, seconds, start=0, **fields):
        times = {"started_at": make_utc(start), "ended_at": make_utc(start + seconds)}
        fields |= dict.fromkeys(("size", "started_by", "ended_by")) | times
        fields |= {"channel": "news", "unidentified_seconds": 0, "items": (), "time": make_utc(200)}
        return Break(id=id, seconds=seconds, **fields)

    metrics = Metrics()
    metrics.set_channels(["news"])
    revised, imported = make_break("b.1", 90, replaces=["b"]), make_break("c", 60, start=-86_400)
    metrics.observe_events([make_break("b", 60), revised, imported])
    assert scrape_metrics(metrics)["break_seconds_total", "news"] == 90
