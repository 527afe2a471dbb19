import numpy as np
import onnxruntime
import pytest
from huggingface_hub import constants
from scipy.special import erf, softmax

from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.semantic import SemanticSettings, open_semantic_search
from monitor.semantic.dinov2 import Dinov2Encoder, build_graph
from monitor.semantic.model_files import ModelFiles
from tests.semantic.helpers import SILENT, draw_shapes, make_still, save_model, write_folksonomy

WIDTH, HEADS, PATCH, GRID = 32, 4, 8, 3
CONFIG = {
    "model_type": "dinov2",
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_hidden_layers": 1,
    "patch_size": PATCH,
    "layer_norm_eps": 1e-6,
}
BLOCK = "encoder.layer.0."


@pytest.fixture(scope="module")
def weights():
    """A miniature with the names and shapes of facebook/dinov2-small."""
    layers = {
        "embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH),
        **{f"{BLOCK}attention.attention.{p}": (WIDTH, WIDTH) for p in ("query", "key", "value")},
        f"{BLOCK}attention.output.dense": (WIDTH, WIDTH),
        f"{BLOCK}mlp.fc1": (4 * WIDTH, WIDTH),
        f"{BLOCK}mlp.fc2": (WIDTH, 4 * WIDTH),
        **dict.fromkeys((f"{BLOCK}norm1", f"{BLOCK}norm2", "layernorm"), (WIDTH,)),
    }
    sizes = {
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
        **{f"{BLOCK}layer_scale{number}.lambda1": (WIDTH,) for number in (1, 2)},
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + GRID**2, WIDTH),
    }
    random = np.random.default_rng(0)
    return {
        name: random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        for name, shape in sizes.items()
    }


def run_reference_transformer(weights, pixels):
    def linear(x, name):
        matrix = weights[f"{name}.weight"]
        return x @ matrix.reshape(len(matrix), -1).T + weights[f"{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    patches = pixels.reshape(3, GRID, PATCH, GRID, PATCH).transpose(1, 3, 0, 2, 4)
    x = linear(patches.reshape(GRID**2, -1), "embeddings.patch_embeddings.projection")
    x = np.vstack([weights["embeddings.cls_token"][0], x])
    x += weights["embeddings.position_embeddings"][0]
    parts = (f"{BLOCK}attention.attention.{part}" for part in ("query", "key", "value"))
    heads = (np.hsplit(linear(norm(x, f"{BLOCK}norm1"), part), HEADS) for part in parts)
    mixed = [softmax(q @ k.T / np.sqrt(q.shape[1]), 1) @ v for q, k, v in zip(*heads, strict=True)]
    attended = linear(np.hstack(mixed), f"{BLOCK}attention.output.dense")
    x += attended * weights[f"{BLOCK}layer_scale1.lambda1"]
    wide = linear(norm(x, f"{BLOCK}norm2"), f"{BLOCK}mlp.fc1")
    narrow = linear(wide * (1 + erf(wide / np.sqrt(2))) / 2, f"{BLOCK}mlp.fc2")
    return norm(x + narrow * weights[f"{BLOCK}layer_scale2.lambda1"], "layernorm")


def test_the_graph_computes_a_vision_transformer(weights):
    side = GRID * PATCH
    pixels = np.random.default_rng(1).normal(size=(1, 3, side, side)).astype(np.float32)
    session = onnxruntime.InferenceSession(build_graph(CONFIG, GRID, weights.get))
    [[tokens]] = session.run(None, {"input": pixels})
    assert np.abs(tokens - run_reference_transformer(weights, pixels)).mean() < 0.03


def test_local_model_tags_shots(weights, folksonomy, tmp_path):
    model = save_model(tmp_path / "model", weights, CONFIG)
    search = open_semantic_search(SemanticSettings(tmp_path / "cache", folksonomy, model))
    footage = (
        stream_builder.make_programme(7, 1)
        + stream_builder.make_black(1)
        + make_still(draw_shapes("discs", 0), 1)
    )
    shots = search.annotate_video(
        stream_builder.write_footage(tmp_path / "video.mp4", footage, SILENT)
    )
    scene, black, discs = (tags for _, tags in shots)
    assert ("scene" in scene, black, "discs" in discs) == (True, {}, True)


def test_a_hub_name_is_served_from_the_hubs_cache(weights, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--acme--tiny"
    directory = save_model(repository / "snapshots" / ("a" * 40), weights, CONFIG)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    assert ModelFiles("acme/tiny", tmp_path).digest == ModelFiles(directory, tmp_path).digest
    for name in ("acme/absent", "/no/such/directory"):
        with pytest.raises(UserError, match="not a directory, and its config"):
            ModelFiles(name, tmp_path)


def test_an_unusable_model_is_refused(weights, tmp_path):
    with pytest.raises(UserError, match="only DINOv2"):
        Dinov2Encoder(ModelFiles(save_model(tmp_path, weights, {"model_type": "vit"}), tmp_path))
    save_model(tmp_path, weights, CONFIG)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="not a usable model"):
        Dinov2Encoder(ModelFiles(str(tmp_path), tmp_path))


@pytest.mark.usefixtures("dinov2_files")
def test_folksonomy_defaults_to_dinov2_and_falls_back_to_sift(cache, tmp_path, monkeypatch):
    settings = SemanticSettings(cache, write_folksonomy(tmp_path, each=6, scenes=0))
    search = open_semantic_search(settings)
    assert (type(search.folksonomy.encoder), search.problems) == (Dinov2Encoder, [])
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    search = open_semantic_search(settings)
    [problem] = search.problems
    assert search.folksonomy.encoder.identity == "sift"
    assert "hf download facebook/dinov2-small" in problem
