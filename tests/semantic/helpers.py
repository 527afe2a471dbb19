"""A folksonomy of shapes and textures, and footage to go with it."""

import json

import cv2
import numpy as np
from safetensors.numpy import save_file
from sklearn.datasets import load_sample_image

from monitor.demo import stream_builder
from monitor.ingest import ColourPicture

SILENT = stream_builder.Encoding(rate=10, audio=None)
ADS = {"cola": stream_builder.make_ad(1, 8), "soap": stream_builder.make_ad(2, 8)}


def draw_shapes(kind, seed):
    random = np.random.default_rng(seed)
    image = np.full((180, 320, 3), 40, np.uint8)
    for x, y, size, level in random.integers((0, 0, 6, 120), (320, 180, 16, 255), (40, 4)).tolist():
        if kind == "discs":
            cv2.circle(image, (x, y), size, (level,) * 3, -1)
        else:
            cv2.drawMarker(image, (x, y), (level,) * 3, cv2.MARKER_CROSS, 3 * size, 3)
    return image


def make_still(image, seconds):
    return stream_builder.Footage(seconds, lambda _: image, None)


def make_photo_shot(name, seconds):
    """scikit-learn's sample photos: `flower`, and `china`, which shows a pagoda."""
    return make_still(cv2.resize(load_sample_image(f"{name}.jpg"), (320, 180)), seconds)


def save_model(directory, weights, config):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.json").write_text(json.dumps(config))
    save_file(weights, directory / "model.safetensors")
    return str(directory)


def mirror_footage(footage):
    return footage.apply_filters(picture=lambda image: image[:, ::-1])


def write_folksonomy(directory, each=15, scenes=90):
    photos = [
        (kind, draw_shapes(kind, seed)) for kind in ("discs", "crosses") for seed in range(each)
    ]
    photos += [
        ("scene", stream_builder.make_programme(100 + seed, 1).render_image(0))
        for seed in range(scenes)
    ]
    (directory / "images").mkdir(parents=True)
    for number, (_, image) in enumerate(photos):
        cv2.imwrite(str(directory / "images" / f"{number}.jpg"), image)
    lines = [f"{number}.jpg\t{tag},photo\n" for number, (tag, _) in enumerate(photos)]
    (directory / "tags.tsv").write_text("".join(lines))
    return directory


def render_colour_pictures(footage, spacing, start=0.0):
    for time in np.arange(0, footage.seconds - 1e-6, spacing).tolist():
        rgb = cv2.resize(footage.render_image(time), (192, 192), interpolation=cv2.INTER_AREA)
        yield ColourPicture(start + time, min(spacing, 0.04), rgb)
