"""DINOv2, the image encoder for copy detection and for a folksonomy's nearest neighbours."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import cv2
import numpy as np

from monitor.errors import UserError
from monitor.semantic.model_files import ModelFiles
from monitor.semantic.signatures import Floats, Rgb, WeightReader, is_blank
from monitor.semantic.transformer import INPUT_NAME, GraphBuilder

PATCHES_ACROSS = 11
_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)


class Dinov2Encoder:
    limit, still_limit = 0.84, 0.64
    plain_limits = 0.80, 0.63  # The same two without a folksonomy to centre and whiten by.
    whitening = 0.25

    def __init__(self, files: ModelFiles) -> None:
        config = files.config
        if files.model_type != "dinov2" or config.get("use_swiglu_ffn"):
            raise UserError(
                f"{files.name}: a folksonomy and copy detection support only DINOv2 small, base "
                f"and large, not this {files.model_type} model"
            )
        with files.translate_errors():
            self._side = PATCHES_ACROSS * config["patch_size"]
            self.dimension_count: int = 2 * config["hidden_size"]
        self._session = files.load_session("image", partial(build_graph, config, PATCHES_ACROSS))
        self.identity = f"dinov2-{files.digest}"

    def encode(self, rgb: Rgb) -> Floats:
        if is_blank(rgb):
            return np.zeros(self.dimension_count, np.float32)
        small = cv2.resize(rgb, (self._side, self._side), interpolation=cv2.INTER_AREA)
        pixels = ((small - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).transpose(2, 0, 1)
        tokens = self._session.run(None, {INPUT_NAME: pixels[None]})[0][0]
        # The class token follows the main subject, which may be an inset; the mean does not.
        halves = np.array([tokens[0], tokens[1:].mean(axis=0)])
        halves /= np.sqrt(2) * np.linalg.norm(halves, axis=1, keepdims=True)
        return halves.ravel()


def build_graph(config: Mapping[str, Any], grid_size: int, read_weight: WeightReader) -> bytes:
    """A model from one normalised picture, 1 × 3 × side × side, to its tokens, class first."""
    sizes = config["hidden_size"], config["num_attention_heads"], config["layer_norm_eps"]
    graph = GraphBuilder(read_weight, *sizes)
    positions = read_weight("embeddings.position_embeddings")[0]
    patches = graph.add_patches("embeddings.patch_embeddings.projection", positions[1:], grid_size)
    class_token = read_weight("embeddings.cls_token") + positions[0]
    tokens = graph.add_node("Concat", class_token, patches, axis=1)

    def add_residual(tokens: str, update: str, name: str) -> str:
        return graph.add_node("Add", tokens, graph.add_node("Mul", update, read_weight(name)))

    for index in range(config["num_hidden_layers"]):
        name = f"encoder.layer.{index}"
        normalised = graph.add_layer_norm(tokens, f"{name}.norm1")
        parts = (f"{name}.attention.attention.{part}" for part in ("query", "key", "value"))
        attended = graph.add_attention(*(graph.add_linear(normalised, part) for part in parts))
        attended = graph.add_linear(attended, f"{name}.attention.output.dense")
        tokens = add_residual(tokens, attended, f"{name}.layer_scale1.lambda1")
        mixed = graph.add_mlp(graph.add_layer_norm(tokens, f"{name}.norm2"), f"{name}.mlp", "none")
        tokens = add_residual(tokens, mixed, f"{name}.layer_scale2.lambda1")
    side = grid_size * config["patch_size"]
    return graph.serialize_model([1, 3, side, side], graph.add_layer_norm(tokens, "layernorm"))
