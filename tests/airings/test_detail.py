"""Covered is not changed: small print and colours against overlays."""

from copy import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from monitor.airings.compare.outline import Region
from monitor.airings.compare.regions import classify_regions
from monitor.airings.compare.still import StillComparison, compare_detail
from monitor.airings.findings import Box
from monitor.demo import stream_builder as builder
from monitor.media import Detail, Picture
from monitor.symbols import WHOLE_FRAME, DetailExtractor
from tests.airings.helpers import (
    apply_between,
    approx_times,
    build_fingerprint,
    draw_caption,
    find_airings,
    insert_between_programmes,
    list_differences,
    summarise_airings,
)

AD = builder.make_ad(5, 8)


def fill_box(left, top, right, bottom, colour, opacity=1.0):
    def draw(image):
        image = image.copy()
        area = image[top:bottom, left:right]
        area[:] = area * (1 - opacity) + np.multiply(colour, opacity)
        return image

    return draw


def add_caption(**options):
    return apply_between(AD, 4.6, 8, draw_caption(**{"text": "Only 149 at Northfield"} | options))


MASTER = add_caption()
VERSIONS = {
    "digit": add_caption(text="Only 179 at Northfield"),
    "name": add_caption(text="Only 149 at Southfield"),
    "colour": add_caption(paint=(96, 8, 8)),
}


@pytest.mark.parametrize("kind", VERSIONS)
def test_registered_small_print_versions_are_distinguished(kind):
    air = insert_between_programmes(VERSIONS[kind])
    (airing,) = find_airings(air, master=MASTER, version=VERSIONS[kind])
    assert (airing.clip, airing.complete, airing.alternatives) == ("version", True, ())
    assert airing.compared == ("picture", "detail", "sound")


@pytest.mark.parametrize("kind", VERSIONS)
def test_unregistered_version_reports_its_seconds_and_region(kind):
    (airing,) = find_airings(insert_between_programmes(VERSIONS[kind]), master=MASTER)
    assert list_differences(airing) == [("picture", *approx_times(4.6, 8, tolerance=0.3))]
    left, top, right, bottom = airing.differences[0].region
    assert 0.2 < left < right < 0.8 and 0.66 < top < bottom < 0.86


def test_colour_of_equal_luma_is_a_difference():
    red, green = (
        apply_between(AD, 5.6, 8, fill_box(110, 50, 210, 120, colour))
        for colour in ((200, 60, 60), (40, 144, 40))
    )
    (airing,) = find_airings(insert_between_programmes(green), red=red)
    assert list_differences(airing) == [("picture", *approx_times(5.6, 8, tolerance=0.45))]


OVERLAYS = {
    "banner": (2, 5, fill_box(0, 126, 224, 166, (139, 0, 0)), 0.058),
    "subtitle": (1, 4, draw_caption("We never thought so", top=125, paint=(0, 0, 0)), 0.03),
    "watermark": (0, 8, fill_box(30, 20, 110, 65, (255, 255, 255), 0.6), 0.0625),
    "inset": (0, 8, fill_box(235, 75, 310, 175, (20, 60, 160)), 0.13),
}


@pytest.mark.parametrize("kind", OVERLAYS)
def test_overlay_leaves_the_airing_complete(kind):
    *overlay, covered = OVERLAYS[kind]
    airings = find_airings(insert_between_programmes(apply_between(AD, *overlay)), cola=AD)
    assert summarise_airings(airings) == [("cola", True, *approx_times(3.08, 11.08))]
    assert airings[0].covered == pytest.approx(covered, rel=0.5)


@pytest.mark.parametrize(("last_shares", "change_count"), [((0.0, 0.34), 0), ((0.5, 0.9), 1)])
def test_region_that_outlasts_the_masters_text_is_an_overlay(last_shares, change_count):
    """A translucent logo looks like other text in the stills where it lies on the master's own."""
    measures = [(173, 0.5, 0.9), (169, 0.5, 0.92), (60, *last_shares)]
    stills = {
        index: StillComparison([Region(Box(0.86, 0.06, 0.95, 0.16), 0.005, *each, False)], True)
        for index, each in enumerate(measures)
    }
    assert len(classify_regions(build_fingerprint(AD), stills).changes) == change_count


def test_squeeze_back_in_mid_clip_leaves_the_airing_complete():
    squeezed = apply_between(AD, 4, 8, builder.make_inset_filter(0.8, 1, 0))
    airings = find_airings(insert_between_programmes(squeezed), cola=AD)
    assert summarise_airings(airings) == [("cola", True, *approx_times(3.08, 11.08))]


def test_bold_central_logo_on_a_faint_mute_clip_is_complete():
    clip = AD.without_sound().apply_filters(lambda image: image // 3 + 40)
    covered = clip.apply_filters(fill_box(140, 60, 185, 90, (255, 255, 255)))
    airings = find_airings(insert_between_programmes(covered), cola=clip)
    assert summarise_airings(airings) == [("cola", True, *approx_times(3.08, 11.08))]


def test_hidden_difference_is_listed_in_alternatives():
    hidden = MASTER.apply_filters(fill_box(0, 118, 320, 158, (0, 110, 0)))
    air = insert_between_programmes(hidden)
    (airing,) = find_airings(air, master=MASTER, version=VERSIONS["digit"])
    assert airing.complete and {airing.clip, *airing.alternatives} == {"master", "version"}


def test_dissolve_leaves_both_ads_complete():
    other = builder.make_ad(6, 8)

    def render_mix(time):
        mixed = AD.render_image(7 + time) * (1 - time) + other.render_image(time) * time
        return mixed.astype(np.uint8)

    dissolve = replace(AD.cut(7).mix_sound(other.cut(0, 1)), picture=render_mix)
    air = insert_between_programmes(AD.cut(0, 7), dissolve, other.cut(1))
    assert summarise_airings(find_airings(air, first=AD, second=other)) == [
        ("first", True, *approx_times(3.08, 11.08)),
        ("second", True, *approx_times(10.08, 18.08)),
    ]


@pytest.mark.parametrize("onset", [4.2, 4.3, 4.4])
def test_change_is_found_when_its_caption_appears_beside_a_still(onset):
    master, version = (
        apply_between(AD, onset, 6.6, draw_caption(text)) for text in ("A 14", "A 70")
    )
    (airing,) = find_airings(insert_between_programmes(version), master=master)
    assert list_differences(airing) == [("picture", *approx_times(onset, 6.6, tolerance=0.3))]


@pytest.mark.parametrize("speed_pixels", [2, 9])
def test_static_caption_over_a_slow_pan_is_no_change(speed_pixels):
    scene = Image.fromarray(AD.render_image(1)).resize((1280, 720), Image.Resampling.BICUBIC)

    def render_frame(seconds):
        left = 200 + speed_pixels * seconds
        canvas = scene.resize((640, 360), box=(left, 100, left + 960, 640))
        ImageDraw.Draw(canvas).text((80, 300), "Only 149", "white", ImageFont.load_default(20))
        luma = np.asarray(canvas.convert("L"))
        return Detail(luma, np.full((2, 180, 320), 128, np.uint8))

    stills = []
    extractor = DetailExtractor(stills.append)
    for time in np.arange(0, 0.8, 0.04):
        extractor.process_picture(Picture(time, 0.04, None, partial(render_frame, time)))
    assert compare_detail(stills[0], render_frame(0.64), 0.24, WHOLE_FRAME).regions == []
