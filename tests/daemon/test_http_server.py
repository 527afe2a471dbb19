from contextlib import closing
from http.client import HTTPConnection

from starlette.applications import Starlette

from monitor.config import Address
from monitor.daemon.supervisor.http_server import open_listener, serve_http
from monitor.outputs import Metrics


def test_clip_names_in_metrics_need_the_token():
    metrics = Metrics()
    metrics.set_channels(["news"])
    metrics.set_clips(["acme-launch"])

    def scrape_metrics(**headers):
        with closing(HTTPConnection(*listener.getsockname(), timeout=60)) as connection:
            connection.request("GET", "/metrics", headers=headers)
            response = connection.getresponse()
            body = response.read()
        return response.status, b"monitor_channel_up" in body, b"acme-launch" in body

    with (
        open_listener(Address("127.0.0.1", 0)) as listener,
        serve_http(listener, metrics, lambda: None, Starlette(), "right"),
    ):
        assert scrape_metrics() == (200, True, False)
        assert scrape_metrics(Authorization="Bearer wrong") == (401, False, False)
        assert scrape_metrics(Authorization="Bearer right") == (200, True, True)
