"""The files of a pretrained model, from a directory or from the Hugging Face hub."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from safetensors import SafetensorError, safe_open

from monitor.errors import UserError
from monitor.semantic.cache import load_or_compute
from monitor.semantic.signatures import Floats, WeightReader
from monitor.watchlist import compute_file_digest

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
GRAPH_VERSION = 1  # Increment it when any graph changes.


class ModelFiles:
    """`name` is a directory or a hub name. `cache` stores what is derived from the weights."""

    def __init__(self, name: str, cache: Path) -> None:
        self.name, self._cache = name, cache / "models"
        with self.translate_errors():
            self.config: dict[str, Any] = json.loads(self.locate_file(CONFIG_FILE).read_bytes())
            self.model_type: str = self.config["model_type"]

    @cached_property
    def digest(self) -> str:
        """The digest of the weights, memoised by path, size and modification time."""
        file = self.locate_file(WEIGHTS_FILE).resolve()
        with self.translate_errors():
            status = file.stat()
            key = hashlib.sha256(ascii((file, status.st_size, status.st_mtime_ns)).encode())
            stored = load_or_compute(
                self._cache / f"digest-{key.hexdigest()[:32]}.npz",
                lambda: {"digest": np.array(compute_file_digest(file))},
            )
        return str(stored["digest"])

    def locate_file(self, file_name: str) -> Path:
        if Path(self.name).is_dir():
            return Path(self.name, file_name)
        import huggingface_hub as hub

        logging.getLogger(hub.__name__).setLevel(logging.ERROR)  # It warns of each retry.
        try:
            # The copy on disk comes first, so that an update on the hub never changes results.
            cached = hub.try_to_load_from_cache(self.name, file_name)
            if isinstance(cached, str):
                return Path(cached)
            return Path(hub.hf_hub_download(self.name, file_name))
        except Exception as error:  # The hub client also raises its HTTP library's exceptions.
            cause = str(error).strip().partition("\n")[0].partition(". ")[0]
            raise UserError(
                f"{self.name}: not a directory, and its {file_name} cannot be downloaded "
                f"({cause}). Install it with `hf download {self.name} --local-dir DIR` on a "
                "machine with network access, and pass DIR as the model"
            ) from error

    @contextmanager
    def open_weights(self) -> Iterator[Any]:
        with self.translate_errors(), safe_open(self.locate_file(WEIGHTS_FILE), "np") as weights:
            yield weights

    def load_session(self, part: str, build_graph: Callable[[WeightReader], bytes]) -> Any:
        """Return a single-threaded ONNX Runtime session. The graph is built once and cached."""

        def build_arrays() -> dict[str, Any]:
            with self.open_weights() as weights:

                def read_weight(name: str) -> Floats:
                    return np.asarray(weights.get_tensor(name), np.float32)

                return {"graph": np.frombuffer(build_graph(read_weight), np.uint8)}

        file = self._cache / f"{self.digest}-{part}-{GRAPH_VERSION}.npz"
        graph = load_or_compute(file, build_arrays)["graph"].tobytes()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, LookupError, TypeError, ValueError, SafetensorError) as error:
            raise UserError(f"{self.name}: not a usable model: {error}") from error
