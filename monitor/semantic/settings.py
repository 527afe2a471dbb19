"""The user's choice of tag source and model, and the extra that each choice needs."""

from dataclasses import dataclass
from pathlib import Path

from monitor import extras
from monitor.errors import UserError

IMAGE_MODEL = "facebook/dinov2-small"
SIFT = "sift"
_NEURAL_MODULES = ("cv2", "huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")


@dataclass(frozen=True, slots=True)
class SemanticSettings:
    """`model` is a hub name, a directory or `SIFT`. None selects each task's default."""

    cache: Path
    folksonomy: Path | None = None
    model: str | None = None
    vocabulary: Path | None = None
    tag_threshold: float | None = None

    def __post_init__(self) -> None:
        if self.folksonomy and self.vocabulary:
            raise UserError("give either --folksonomy or --vocabulary, not both")
        if self.model == SIFT and not self.folksonomy:
            raise UserError(f"the model {SIFT!r} needs a folksonomy")


def require_extra(folksonomy: Path | None, model: str | None) -> None:
    """Raise `UserError` unless the libraries for `folksonomy` and `model` are installed."""
    if folksonomy and model in (None, SIFT):
        extras.require_extra("semantic", "cv2", purpose="A folksonomy")
    else:
        require_neural_extra("A pretrained model")


def require_neural_extra(purpose: str) -> None:
    extras.require_extra("neural", *_NEURAL_MODULES, purpose=purpose)
