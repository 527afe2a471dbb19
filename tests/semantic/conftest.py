import json
import sys

import numpy as np
import pytest
from huggingface_hub import constants

from monitor.cli import main
from monitor.config import DEFAULT_TAG_MODEL
from monitor.demo import stream_builder
from monitor.semantic import SemanticSettings, get_semantic_cache, open_semantic_search
from monitor.semantic.model_files import WEIGHTS_FILE, ModelFiles
from monitor.semantic.settings import IMAGE_MODEL
from tests.semantic.helpers import ADS, SILENT, save_model, write_folksonomy


@pytest.fixture(scope="session")
def folksonomy(tmp_path_factory):
    return write_folksonomy(tmp_path_factory.mktemp("folksonomy"))


@pytest.fixture(scope="session")
def cache(private_cache):
    return get_semantic_cache()


@pytest.fixture(scope="session")
def search(folksonomy, cache):
    return open_semantic_search(SemanticSettings(cache, folksonomy, "sift"))


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    for name, footage in ADS.items():
        stream_builder.write_footage(directory / f"{name}.mp4", footage, SILENT)
    return directory


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Run `monitor` in this process. Return its status, rows and standard error."""

    def run(command, *arguments):
        argv = ["monitor", command, "--format", "jsonl", *map(str, arguments)]
        monkeypatch.setattr(sys, "argv", argv)
        with pytest.raises(SystemExit) as stop:
            main()
        output, errors = capsys.readouterr()
        return stop.value.code, [json.loads(line) for line in output.splitlines()], errors

    return run


def download_model(name, cache, *file_names):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        files = ModelFiles(name, cache)
        for file_name in file_names:
            files.locate_file(file_name)
    return files


@pytest.fixture(scope="session")
def siglip_files(cache):
    """The default image-text model, in the hub's cache of this process."""
    return download_model(DEFAULT_TAG_MODEL, cache, WEIGHTS_FILE, "tokenizer.json")


@pytest.fixture(scope="session")
def dinov2_files(cache):
    return download_model(IMAGE_MODEL, cache, WEIGHTS_FILE)


@pytest.fixture(scope="session")
def miniature_siglip(siglip_files, tmp_path_factory):
    """One narrow layer of random weights, which encodes the whole vocabulary in a second."""
    sizes, random = {768: 32, 3 * 768: 96, 4 * 768: 128}, np.random.default_rng(0)
    weights = {}
    with siglip_files.open_weights() as original:
        for name in original.keys():  # noqa: SIM118
            if ".layers." not in name or ".layers.0." in name:
                shape = [sizes.get(size, size) for size in original.get_slice(name).get_shape()]
                weights[name] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f4")
    weights |= {"logit_scale": np.float32([4]), "logit_bias": np.float32([60])}
    tower = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 1}
    config = {"model_type": "siglip", "text_config": tower, "vision_config": tower}
    directory = tmp_path_factory.mktemp("miniature")
    siglip_files.locate_file("tokenizer.json").copy_into(directory)
    return save_model(directory, weights, config)
