import shutil
import subprocess
import sys

import cv2
import pytest

from monitor.demo import stream_builder
from tests.semantic.helpers import ADS, SILENT, draw_shapes, make_still, mirror_footage


@pytest.fixture
def monitor(folksonomy, run_command):
    def run(command, *arguments):
        options = ["--folksonomy", folksonomy, "--model", "sift"]
        return run_command(command, *options, *arguments)

    return run


def test_annotate_tags_each_shot_and_draws_a_sheet(monitor, tmp_path):
    footage = (
        make_still(draw_shapes("discs", 50), 1)
        + make_still(draw_shapes("crosses", 51), 2)
        + stream_builder.make_black(1)
    )
    video = stream_builder.write_footage(tmp_path / "video.mp4", footage, SILENT)
    status, shots, _ = monitor("annotate", "--sheet", tmp_path / "sheet.png", video)
    assert status == 0
    assert [(shot["start"], shot["end"], shot["tags"]) for shot in shots] == [
        (0, 1, {"discs": 1}),
        (1, 3, {"crosses": 1}),
        (3, 4, {}),
    ]
    sheet = cv2.imread(str(tmp_path / "sheet.png"))
    assert [tile[20:140, 20:240].max() > 100 for tile in (sheet, sheet[:, -268:])] == [True, False]


def test_invalid_video_does_not_abort_batch(monitor, clips, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    status, shots, errors = monitor("annotate", tmp_path / "notes.mp4", clips / "cola.mp4")
    assert (status, shots[-1]["end"]) == (2, 8)
    assert "notes.mp4" in errors


def test_match_finds_mirrored_and_cropped_copies_and_nothing_else(monitor, clips, tmp_path):
    cropped = ADS["soap"].apply_filters(picture=stream_builder.make_crop_filter(0.25))
    footage = (
        stream_builder.make_programme(1, 3.3)
        + mirror_footage(ADS["cola"])
        + stream_builder.make_ad(3, 8)
        + cropped
    )
    query = stream_builder.write_footage(tmp_path / "query.mp4", footage, SILENT)
    status, copies, _ = monitor("match", "--clips", clips, query)
    assert status == 0
    assert [(copy["query"], copy["clip"], copy["start"]) for copy in copies] == [
        (str(query), "cola", pytest.approx(3.3, abs=0.5)),
        (str(query), "soap", pytest.approx(19.3, abs=0.5)),
    ]
    assert monitor("match", "--clips", clips, "--limit", 0.01, query)[:2] == (0, [])


def test_match_by_tags_finds_other_pictures_of_the_same_things(monitor, tmp_path):
    def write_video(name, kinds, seed):
        pieces = [make_still(draw_shapes(kind, seed + n), 1) for n, kind in enumerate(kinds)]
        return stream_builder.write_footage(
            tmp_path / name, stream_builder.concatenate_footage(pieces), SILENT
        )

    (tmp_path / "clips").mkdir()
    write_video("clips/same.mp4", ["discs", "crosses"], 60)
    write_video("clips/other.mp4", ["discs", "discs"], 70)
    query = write_video("query.mp4", ["crosses", "discs", "crosses"], 80)
    _, copies, _ = monitor("match", "--by-tags", "--clips", tmp_path / "clips", query)
    assert [(copy["clip"], copy["start"]) for copy in copies] == [("same", 1)]


def test_clips_that_cannot_be_matched_are_skipped_with_the_cause(monitor, clips, tmp_path):
    stream_builder.write_footage(tmp_path / "jingle.wav", stream_builder.make_jingle(1, 2))
    stream_builder.write_footage(tmp_path / "black.mp4", stream_builder.make_black(4), SILENT)
    status, _, errors = monitor("match", "--clips", tmp_path, clips / "cola.mp4")
    assert status == 2
    assert all(cause in errors for cause in ("no picture", "any detail", "holds no video"))
    shutil.copy(clips / "cola.mp4", tmp_path)
    status, [copy], _ = monitor("match", "--clips", tmp_path, clips / "cola.mp4")
    assert (status, copy["clip"], copy["distance"]) == (0, "cola", 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.mp4"], "absent.mp4: no such file"),
        (["--folksonomy", "absent", __file__], "absent: not a folksonomy"),
        (["--sheet", "absent/sheet.png", __file__], "cannot write"),
        (["--sheet", "sheet.doc", __file__], ".jpg or .png"),
    ],
)
def test_invalid_arguments_print_one_error(monitor, arguments, message):
    status, shots, errors = monitor("annotate", *arguments)
    assert (status, shots, errors.count("\n")) == (2, [], 1)
    assert message in errors


@pytest.mark.parametrize(
    ("options", "extra"), [(["--folksonomy", "."], "semantic"), ([], "neural")]
)
def test_missing_extra_prints_one_line_with_install_command(options, extra):
    script = "import sys; sys.modules['cv2'] = None; import monitor.cli; monitor.cli.main()"
    command = [sys.executable, "-c", script, "annotate", *options, __file__]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"pip install 'broadcast-monitor[{extra}]'" in result.stderr
