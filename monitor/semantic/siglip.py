"""SigLIP, the image-text model: pictures and phrases as unit vectors in one space."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer

from monitor.errors import UserError
from monitor.semantic.model_files import ModelFiles
from monitor.semantic.signatures import Floats, Rgb, WeightReader, is_blank
from monitor.semantic.transformer import INPUT_NAME, GraphBuilder

PATCHES_ACROSS = 12
# config.json omits the values that equal these defaults of the `transformers` library.
_DEFAULT_CONFIG = {
    "hidden_size": 768,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "layer_norm_eps": 1e-6,
    "patch_size": 16,
    "max_position_embeddings": 64,
}


class SiglipModel:
    """Each encoder is loaded on its first use."""

    def __init__(self, files: ModelFiles) -> None:
        if files.model_type != "siglip":
            raise UserError(
                f"{files.name}: tags without a folksonomy need a SigLIP model, "
                f"not a {files.model_type} model"
            )
        self._files = files
        with files.open_weights() as weights:
            self._image_config = _DEFAULT_CONFIG | files.config["vision_config"]
            self._text_config = _DEFAULT_CONFIG | files.config["text_config"]
            self._logit_scale = np.exp(weights.get_tensor("logit_scale").astype(np.float32))
            self._logit_bias = weights.get_tensor("logit_bias").astype(np.float32)
        self._tokenizer_file = files.locate_file("tokenizer.json")
        self.dimension_count: int = self._image_config["hidden_size"]
        self.identity = f"siglip-{PATCHES_ACROSS}-{files.digest}"

    def encode_image(self, rgb: Rgb) -> Floats:
        """Return zeros for a blank picture."""
        if is_blank(rgb):
            return np.zeros(self.dimension_count, np.float32)
        side = PATCHES_ACROSS * self._image_config["patch_size"]
        resized = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_CUBIC)
        pixels = resized.astype(np.float32).transpose(2, 0, 1) / 127.5 - 1
        return _run_session(self._image_session, pixels)

    def encode_text(self, text: str) -> Floats:
        # The model was trained on text that is padded with the end token.
        *word_ids, end_id = self._tokenizer.encode(text).ids
        length = self._text_config["max_position_embeddings"]
        token_ids = (word_ids[: length - 1] + [end_id] * length)[:length]
        # Rows are read from the file, because the whole table is larger than the encoder.
        with self._files.open_weights() as weights:
            table = weights.get_slice("text_model.embeddings.token_embedding.weight")
            rows = np.concatenate([table[index : index + 1] for index in token_ids])
        return _run_session(self._text_session, rows.astype(np.float32))

    def compute_logits(self, cosines: Floats) -> Floats:
        """The model's log-odds that a text is a picture's caption."""
        return np.asarray(cosines * self._logit_scale + self._logit_bias)

    @cached_property
    def _image_session(self) -> Any:
        build = partial(build_image_graph, self._image_config, PATCHES_ACROSS)
        return self._files.load_session(f"image-{PATCHES_ACROSS}", build)

    @cached_property
    def _text_session(self) -> Any:
        return self._files.load_session("text", partial(build_text_graph, self._text_config))

    @cached_property
    def _tokenizer(self) -> CompiledTokenizer:
        with self._files.translate_errors():
            return Tokenizer.from_file(self._tokenizer_file).compile()


def build_image_graph(config: Mapping[str, Any], grid_size: int, read: WeightReader) -> bytes:
    """A model from one picture, 1 × 3 × side × side in [-1, 1], to its embedding."""
    graph, name = _create_builder(config, read), "vision_model"
    positions = read(f"{name}.embeddings.position_embedding.weight")
    tokens = graph.add_patches(f"{name}.embeddings.patch_embedding", positions, grid_size)
    tokens = _add_layers(graph, config, name, tokens)
    tokens = graph.add_layer_norm(tokens, f"{name}.post_layernorm")
    # Attention pooling: one learned query attends to all tokens.
    packed = (read(f"{name}.head.attention.in_proj_{part}") for part in ("weight", "bias"))
    query, key, value = zip(*(np.split(array, 3) for array in packed), strict=True)
    probe = graph.add_node("Identity", read(f"{name}.head.probe") @ query[0].T + query[1])
    keys, values = (graph.add_quantised_product(tokens, *layer) for layer in (key, value))
    pooled = graph.add_attention(probe, keys, values)
    pooled = graph.add_linear(pooled, f"{name}.head.attention.out_proj")
    normalised = graph.add_layer_norm(pooled, f"{name}.head.layernorm")
    output = graph.add_node("Add", pooled, graph.add_mlp(normalised, f"{name}.head.mlp", "tanh"))
    side = grid_size * config["patch_size"]
    return graph.serialize_model([1, 3, side, side], output)


def build_text_graph(config: Mapping[str, Any], read: WeightReader) -> bytes:
    """A model from one text's token embeddings, 1 × length × width, to its embedding."""
    graph, name = _create_builder(config, read), "text_model"
    positions = read(f"{name}.embeddings.position_embedding.weight")
    tokens = _add_layers(graph, config, name, graph.add_node("Add", INPUT_NAME, positions))
    last = graph.add_node("Gather", tokens, np.array([-1]), axis=1)
    normalised = graph.add_layer_norm(last, f"{name}.final_layer_norm")
    output = graph.add_linear(normalised, f"{name}.head")
    return graph.serialize_model([1, *positions.shape], output)


def _create_builder(config: Mapping[str, Any], read: WeightReader) -> GraphBuilder:
    sizes = config["hidden_size"], config["num_attention_heads"], config["layer_norm_eps"]
    return GraphBuilder(read, *sizes)


def _add_layers(graph: GraphBuilder, config: Mapping[str, Any], prefix: str, tokens: str) -> str:
    for index in range(config["num_hidden_layers"]):
        name = f"{prefix}.encoder.layers.{index}"
        normalised = graph.add_layer_norm(tokens, f"{name}.layer_norm1")
        parts = (graph.add_linear(normalised, f"{name}.self_attn.{part}_proj") for part in "qkv")
        attended = graph.add_linear(graph.add_attention(*parts), f"{name}.self_attn.out_proj")
        tokens = graph.add_node("Add", tokens, attended)
        normalised = graph.add_layer_norm(tokens, f"{name}.layer_norm2")
        tokens = graph.add_node("Add", tokens, graph.add_mlp(normalised, f"{name}.mlp", "tanh"))
    return tokens


def _run_session(session: Any, values: Floats) -> Floats:
    vector = session.run(None, {INPUT_NAME: values[None]})[0].ravel()
    return np.asarray(vector / np.linalg.norm(vector), np.float32)
