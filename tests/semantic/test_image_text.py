"""The commands with the default models. One file, so that one process downloads them."""

import shutil
import socket
import subprocess
import sys
from contextlib import closing, suppress

import cv2
import psutil
import pytest
from structlog.testing import capture_logs

from monitor.catalogue import AdCatalogue, get_copy_path, get_picture_path, open_database
from monitor.daemon.supervisor import tagging_service
from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.semantic import search
from monitor.watchlist import FingerprintCache, list_directory_clips
from tests.catalogue.helpers import add_entry
from tests.daemon.helpers import Daemon
from tests.outputs.helpers import wait_until
from tests.semantic.helpers import ADS, SILENT, make_photo_shot, mirror_footage

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    directory = tmp_path_factory.mktemp("media")
    (directory / "clips").mkdir()
    flower, pagoda = make_photo_shot("flower", 3), make_photo_shot("china", 3)
    videos = {
        "clips/florist": flower,
        "clips/tours": pagoda,
        "both": mirror_footage(pagoda + flower) + stream_builder.make_black(1),
    }
    for name, footage in videos.items():
        stream_builder.write_footage(directory / f"{name}.mp4", footage, SILENT)
    (directory / "terms.txt").write_text("[gardening]\nflower\n[travel]\npagoda\n[cars]\ntruck\n")
    return directory


def add_ad(state_dir, entry_id, *, copy=None, copy_start=0, picture=None):
    add_entry(state_dir, entry_id, 2.5, ("news", 1e9))
    get_picture_path(state_dir, entry_id).parent.mkdir(exist_ok=True)
    if picture is not None:
        cv2.imwrite(str(get_picture_path(state_dir, entry_id)), picture[..., ::-1])
    if copy:
        shutil.copy(copy, get_copy_path(state_dir, entry_id))
        with open_database(state_dir, writable=True) as db:
            db.execute("UPDATE entries SET copy_origin = ? WHERE id = ?", [-copy_start, entry_id])


def get_entry(state_dir, entry_id):
    with AdCatalogue(state_dir) as catalogue:
        return catalogue.get_entry(entry_id)


def build_watchlist(media):
    files = sorted((media / "clips").iterdir())
    return [{"file": str(file), "labels": {"brand": file.stem}} for file in files]


@pytest.mark.usefixtures("siglip_files")
def test_annotate_tags_shots_and_summarises_without_folksonomy(run_command, media, tmp_path):
    options = ["--vocabulary", media / "terms.txt"]
    status, shots, _ = run_command("annotate", *options, media / "both.mp4")
    assert (status, [[*shot["tags"]][:1] for shot in shots]) == (0, [["pagoda"], ["flower"], []])
    assert not any("truck" in shot["tags"] for shot in shots)
    _, rows, _ = run_command("annotate", "--summary", *options, *sorted(media.glob("clips/*")))
    assert [row["category"] for row in rows] == ["gardening", "travel"]

    (tmp_path / "absent.txt").write_text("[computers]\nkeyboard")
    options = ["--summary", "--vocabulary", tmp_path / "absent.txt"]
    _, [row], _ = run_command("annotate", *options, media / "both.mp4")
    assert (row["tags"], row["category"]) == ({}, None)


@pytest.mark.usefixtures("siglip_files")
def test_match_by_tags_needs_no_folksonomy(run_command, media):
    options = ["--by-tags", "--vocabulary", media / "terms.txt", "--clips", media / "clips"]
    _, copies, _ = run_command("match", *options, media / "both.mp4")
    assert [(copy["clip"], copy["start"]) for copy in copies] == [("tours", 0), ("florist", 3)]


@pytest.mark.usefixtures("dinov2_files")
def test_match_needs_no_folksonomy_and_exact_copy_is_near_zero(run_command, clips, media, tmp_path):
    shutil.copy(clips / "cola.mp4", tmp_path)
    footage = make_photo_shot("china", 1.3) + ADS["cola"] + make_photo_shot("flower", 2)
    query = stream_builder.write_footage(media / "query.mp4", footage, SILENT)
    _, [copy], _ = run_command("match", "--clips", tmp_path, query, media / "both.mp4")
    assert (copy["query"], copy["start"]) == (str(query), pytest.approx(1.3, abs=0.5))
    assert copy["distance"] < 0.05
    limit = copy["distance"] + 0.001  # It applies to the printed distance.
    assert run_command("match", "--clips", tmp_path, "--limit", limit, query)[1] == [copy]


@pytest.mark.usefixtures("siglip_files")
def test_find_tags_and_searches_catalogue_and_watchlist(run_command, media, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "DEFAULT_VOCABULARY", media / "terms.txt")
    config = Daemon(tmp_path, channels=[], watchlist=build_watchlist(media), tag_model="on")
    state_dir = tmp_path / "state"
    add_ad(state_dir, "copy", copy=media / "both.mp4", copy_start=3.2)
    add_ad(state_dir, "still", picture=make_photo_shot("china", 1).render_image(0))
    add_ad(state_dir, "no-media")

    def find_ids(words):
        status, rows, errors = run_command("find", "-c", config.config_path, *words.split())
        assert (status, errors) == (0, "")
        return {(row["source"], row["id"]) for row in rows}

    assert find_ids("an orange dahlia") == {("catalogue", "copy"), ("watchlist", "florist")}
    entries = [get_entry(state_dir, entry_id) for entry_id in ("copy", "still", "no-media")]
    assert [([*each.tags][:1], each.suggested_category) for each in entries] == [
        (["flower"], "gardening"),
        (["pagoda"], "travel"),
        ([], None),
    ]
    expected_labels = [{"brand": "florist"}, {"brand": "tours"}, {}]
    assert [each.suggested_labels for each in entries] == expected_labels

    monkeypatch.setattr(search, "DEFAULT_VOCABULARY", tmp_path / "no ad is tagged twice")
    with AdCatalogue(state_dir, writable=True) as catalogue:
        catalogue.ignore_entry("still")
    assert find_ids("chinese temple") == {("watchlist", "tours")}
    assert find_ids("running shoes") == set()


def test_daemon_tags_entry_in_child_that_exits(miniature_siglip, media, tmp_path):
    state_dir = tmp_path / "state"
    add_ad(state_dir, "copy", copy=media / "clips/tours.mp4")
    settings = {"watchlist": build_watchlist(media), "tag_model": miniature_siglip}
    with Daemon(tmp_path, channels=[], **settings) as daemon:
        labels = wait_until(lambda: get_entry(state_dir, "copy").suggested_labels, 120)
        assert labels == {"brand": "tours"}
        supervisor = psutil.Process(daemon.process.pid)
        wait_until(lambda: not list_model_processes(supervisor), 30)
        assert daemon.stop() == 0


def list_model_processes(root):
    found = []
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            if any("onnxruntime" in region.path for region in process.memory_maps()):
                found.append(process)
    return found


def start_service(tmp_path, media, model):
    clips, _ = list_directory_clips(media / "clips")
    manifest, _ = FingerprintCache(tmp_path / "cache").index_clips(clips)
    service = tagging_service.TaggingService(tmp_path, model)
    service.register_manifest(manifest)
    return closing(service)


def test_search_starts_tagging_and_unloads_model(miniature_siglip, media, tmp_path, monkeypatch):
    others = list_model_processes(psutil.Process())
    with start_service(tmp_path, media, miniature_siglip) as service:
        assert service.find_ads("flower").pending_count == 2
        wait_until(lambda: not service.find_ads("flower").pending_count, 120)
        monkeypatch.setattr(tagging_service, "SEARCH_IDLE_TIMEOUT_SECONDS", 0.1)
        assert {hit.id for hit in service.find_ads("flower").hits} == {"florist", "tours"}
        wait_until(lambda: not {*list_model_processes(psutil.Process())[1:]} - {*others}, 30)
        for words in ("?", "x" * 201, "\udcff"):
            with pytest.raises(UserError, match=r"expected words|the limit is 200"):
                service.find_ads(words)


def test_missing_model_is_logged_once_and_entry_stays_pending(media, tmp_path):
    add_ad(tmp_path, "copy", copy=media / "clips/tours.mp4")
    with capture_logs() as logs, start_service(tmp_path, media, "acme/absent") as service:
        wait_until(lambda: logs, 60)
        with pytest.raises(UserError, match="hf download acme/absent"):
            wait_until(lambda: not service.find_ads("flower"), 30)
    assert ["hf download acme/absent" in line["cause"] for line in logs] == [True]
    with AdCatalogue(tmp_path) as catalogue:
        assert len(catalogue.list_unannotated(1)) == 1


def test_unreachable_hub_prints_one_line(media, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed_port.getsockname()[1]}")
        command = [sys.executable, "-m", "monitor", "annotate", media / "both.mp4"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "hf download google/siglip-base-patch16-224" in result.stderr
