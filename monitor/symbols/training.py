"""Fit an alphabet: principal components, then k-means. The only user of scikit-learn."""

from collections.abc import Iterable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from monitor.errors import UserError
from monitor.media import Picture, Sound
from monitor.symbols.alphabet import Alphabet, Codebook, extract_picture_features, scale_descriptors
from monitor.symbols.arrays import Floats, has_contrast
from monitor.symbols.methods import METHODS, SOUND_ALPHABET_COUNT, SOUND_ALPHABET_SIZE, Method
from monitor.symbols.picture.descriptor import describe_pictures
from monitor.symbols.picture.views import WHOLE_FRAME
from monitor.symbols.sound.features import BAND_COUNT, SoundFeatureExtractor, unpack_descriptors

_RETAINED_VARIANCE = 0.9
_MAX_SAMPLE_COUNT = 40_000
_MIN_SAMPLES_PER_SYMBOL = 2


class AlphabetTrainer:
    """Samples one picture and five sound rows from each second, then fits."""

    def __init__(self, method_name: str) -> None:
        self._method_name = method_name
        self._method = METHODS[method_name]
        self._random = np.random.default_rng(0)
        self._pictures: list[Floats] = []
        self._sounds: list[Floats] = []

    def add_footage(self, footage: Iterable[Picture | Sound]) -> None:
        extractor, next_picture = SoundFeatureExtractor(block_steps=250), 0.0
        for item in footage:
            if isinstance(item, Sound):
                for _, rows in extractor.process_sound(item):
                    descriptors = unpack_descriptors(rows[::5])
                    self._sounds.append(scale_descriptors(descriptors[has_contrast(descriptors)]))
            elif item.time >= next_picture:
                next_picture = item.time + 1
                self._add_picture(item)

    def _add_picture(self, picture: Picture) -> None:
        # A mirror image or a negative is as likely to air, and spreads the symbols more evenly.
        lumas = np.stack((picture.luma, picture.luma[:, ::-1]))
        lumas = np.concatenate((lumas, ~lumas))
        descriptors = describe_pictures(lumas, WHOLE_FRAME)[:, 0]
        features = extract_picture_features(self._method, lumas, descriptors)
        self._pictures.append(features[has_contrast(descriptors)])

    def fit_alphabet(self, fallback: Codebook | None) -> Alphabet:
        """`fallback` is the sound codebook for footage with too little sound to fit one."""
        pictures = self._draw_samples(self._pictures, self._method.alphabet_size)
        if pictures is None:
            raise UserError("the footage has too few different pictures; give several minutes more")
        sounds = self._draw_samples(self._sounds, SOUND_ALPHABET_SIZE)
        sound = fallback if sounds is None else _fit_sound(sounds)
        if sound is None:
            raise UserError("the footage has too little sound")
        picture = _fit_pictures(pictures, self._method, self._random)
        return Alphabet(self._method_name, picture, sound)

    def _draw_samples(self, parts: list[Floats], symbol_count: int) -> Floats | None:
        distinct = np.unique(np.concatenate(parts), axis=0) if parts else np.zeros(0, np.float32)
        if len(distinct) < symbol_count * _MIN_SAMPLES_PER_SYMBOL:
            return None
        return self._random.permutation(distinct)[:_MAX_SAMPLE_COUNT]


def _fit_pictures(samples: Floats, method: Method, random: np.random.Generator) -> Codebook:
    principal = PCA(_RETAINED_VARIANCE, svd_solver="full").fit(samples).components_.T
    size = principal.shape[1]
    component_count = -(-size // method.alphabets_per_rotation)
    projections = []
    for _ in range(method.rotation_count):
        square = random.normal(size=(component_count * method.alphabets_per_rotation,) * 2)
        rotated = principal @ np.linalg.qr(square)[0][:size]
        projections += np.hsplit(rotated, method.alphabets_per_rotation)
    return _fit_codebook(samples, projections, method.alphabet_size)


def _fit_sound(samples: Floats) -> Codebook:
    quarters = np.hsplit(np.eye(BAND_COUNT, dtype=np.float32), SOUND_ALPHABET_COUNT)
    return _fit_codebook(samples, quarters, SOUND_ALPHABET_SIZE)


def _fit_codebook(samples: Floats, projections: list[Floats], size: int) -> Codebook:
    centres = [
        KMeans(size, n_init=1, max_iter=50, random_state=0).fit(samples @ part).cluster_centers_.T
        for part in projections
    ]
    return Codebook(
        np.hstack(projections).astype(np.float32), np.array(centres, np.float32, order="C")
    )
