"""Quantise descriptors to symbols: project them, then find the nearest k-means centres."""

import io
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from monitor.kernels import kernel
from monitor.symbols.arrays import DESCRIPTOR_NORM, Bytes, Descriptors, Floats
from monitor.symbols.methods import METHODS, Method
from monitor.symbols.picture.gist import describe_gist

_FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Codebook:
    """Several small alphabets over one descriptor."""

    projections: Floats
    """[descriptor, alphabets × components]"""
    centres: Floats
    """[alphabets, components, symbols]"""

    @cached_property
    def _half_energies(self) -> Floats:
        return np.asarray((self.centres**2).sum(1) / 2)

    def quantise_features(self, features: Floats) -> Bytes:
        """The nearest and the second nearest symbols, as [2, rows, alphabets]."""
        symbols = np.empty((2, len(features), len(self.centres)), np.uint8)
        _find_nearest_two(features @ self.projections, self.centres, self._half_energies, symbols)
        return symbols


@dataclass(frozen=True, eq=False)
class Alphabet:
    method_name: str
    picture: Codebook
    sound: Codebook

    @property
    def method(self) -> Method:
        return METHODS[self.method_name]

    def quantise_pictures(self, lumas: Bytes, descriptors: Descriptors) -> Bytes:
        features = extract_picture_features(self.method, lumas, descriptors)
        return self.picture.quantise_features(features)

    def quantise_sound(self, descriptors: Descriptors) -> Bytes:
        return self.sound.quantise_features(scale_descriptors(descriptors))

    def to_bytes(self) -> bytes:
        arrays = {
            f"{track}_{field.name}": getattr(getattr(self, track), field.name)
            for track in ("picture", "sound")
            for field in fields(Codebook)
        }
        packed = io.BytesIO()
        np.savez_compressed(packed, format=_FORMAT_VERSION, method=self.method_name, **arrays)
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, packed: bytes) -> Alphabet:
        with np.load(io.BytesIO(packed)) as stored:
            if stored["format"] != _FORMAT_VERSION or str(stored["method"]) not in METHODS:
                raise ValueError("it was made by another version of monitor")
            picture, sound = (
                Codebook(*(stored[f"{track}_{field.name}"] for field in fields(Codebook)))
                for track in ("picture", "sound")
            )
            return cls(str(stored["method"]), picture, sound)


def scale_descriptors(descriptors: Descriptors) -> Floats:
    return descriptors * np.float32(1 / DESCRIPTOR_NORM)


def extract_picture_features(method: Method, lumas: Bytes, descriptors: Descriptors) -> Floats:
    return describe_gist(lumas) if method.descriptor == "gist" else scale_descriptors(descriptors)


@kernel
def _find_nearest_two(
    points: Floats, centres: Floats, half_energies: Floats, symbols: Bytes
) -> None:
    alphabet_count, component_count, symbol_count = centres.shape
    distances = np.empty(symbol_count, np.float32)
    for row in range(len(points)):
        for alphabet in range(alphabet_count):
            for symbol in range(symbol_count):
                distances[symbol] = half_energies[alphabet, symbol] + np.float32(4)
            for component in range(component_count):
                value = points[row, alphabet * component_count + component]
                for symbol in range(symbol_count):
                    distances[symbol] -= value * centres[alphabet, component, symbol]
            # Positive floats sort as integers. With the symbol in the low byte, min() vectorises.
            ranks = distances.view(np.int32)
            best = second = np.int32(2**31 - 1)
            for symbol in range(symbol_count):
                ranks[symbol] = ranks[symbol] & -256 | symbol
                best = min(best, ranks[symbol])
            ranks[best & 255] = second
            for symbol in range(symbol_count):
                second = min(second, ranks[symbol])
            symbols[0, row, alphabet], symbols[1, row, alphabet] = best & 255, second & 255
