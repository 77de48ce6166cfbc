"""`mmaction2:NAME`: the backbone of one of the recognisers that mmaction2 comes with."""

import sys
import types
import warnings
from pathlib import Path
from typing import Any

import torch
from mmengine import Config, MMLogger
from torch import Tensor, nn

from data.errors import PipelineError, UsageError, nearest_hint
from data.support.extras import import_extra
from extract.encoders.checkpoints import fingerprint, read_tensors
from extract.encoders.choice import Choice
from extract.encoders.modules import ModuleEncoder, pool_in_time

# These 2D backbones shift or mix features between the frames of a clip.
_ACROSS_FRAMES = ("TSM", "TIN", "TANet")


class Recogniser(ModuleEncoder):
    takes_model = True

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        if not choice.path:
            raise UsageError(f"{choice.name} needs its checkpoint. Pass --weights FILE.")
        config = _shipped_config(choice.model)
        scaling = config["model"].get("data_preprocessor", {})
        pipeline = config.get("val_pipeline") or config.get("test_pipeline", [])
        steps = {key: value for step in pipeline for key, value in step.items()}
        if not ("clip_len" in steps and "crop_size" in steps and "mean" in scaling):
            raise PipelineError(f"{choice.name} does not say how it takes frames. Choose another.")
        self.backbone = config["model"]["backbone"]
        self.is_2d = config["model"]["type"] == "Recognizer2D"
        frames = steps["clip_len"]
        if self.is_2d:
            is_video = self.backbone["type"].endswith(_ACROSS_FRAMES)
            frames = self.backbone.get("num_segments", 8) if is_video else 0
        self.tensors = {
            name.removeprefix("backbone."): tensor
            for name, tensor in read_tensors(choice.path).items()
            if not name.startswith(("cls_head.", "neck.", "data_preprocessor."))
        }
        self.fingerprint = fingerprint(self.tensors, choice.model)
        self.measure(steps["crop_size"], (scaling["mean"], scaling["std"]), frames)

    def module(self) -> nn.Module:
        models = import_models()
        # With `pretrained`, it would download an image model's weights, or leave them random.
        settings = {
            key: None if key in {"pretrained", "init_cfg"} else value
            for key, value in self.backbone.items()
        }
        if settings["type"] == "VisionTransformer":
            settings["return_feat_map"] = True
        logger = MMLogger.get_current_instance()
        was_disabled, logger.disabled = logger.disabled, True  # It writes to standard output.
        try:
            with (
                models.switch_scope_and_registry("mmaction"),
                warnings.catch_warnings(action="ignore"),
            ):
                return self.load_strictly(models.build(settings), self.tensors)
        finally:
            logger.disabled = was_disabled

    def maps(self, module: nn.Module, pixels: Tensor) -> Tensor:
        is_folded = self.is_2d and self.frames
        found = module(pixels.transpose(1, 2).flatten(0, 1) if is_folded else pixels)
        if self.backbone["type"] == "ResNet3dSlowFast":
            slow, fast = found
            return torch.cat([pool_in_time(slow, fast.shape[2]), fast], dim=1)
        found = found[-1] if isinstance(found, tuple) else found  # The last of several stages.
        if self.backbone["type"] == "MViT":  # It adds its class token.
            return found[0]
        return found.unflatten(0, (-1, self.frames)).transpose(1, 2) if is_folded else found


def import_models() -> Any:
    """Return mmaction2's registry of models, filled."""
    # The 1.2.0 wheel imports a localizer that it does not contain.
    missing = types.ModuleType("mmaction.models.localizers.drn.drn")
    missing.__dict__["DRN"] = None
    sys.modules.setdefault(missing.__name__, missing)
    # Its multimodal models fail to import beside a current transformers.
    import_extra("mmaction.utils.dependency", "mmaction").__dict__["WITH_MULTIMODAL"] = False
    with warnings.catch_warnings(action="ignore"):  # mmcv-lite lists what it lacks.
        import_extra("mmaction.models", "mmaction")
    return import_extra("mmaction.registry", "mmaction").MODELS


def _shipped_config(name: str) -> dict[str, Any]:
    """A config is a program, so only those inside the installed package are ever read."""
    package = Path(str(import_extra("mmaction", "mmaction").__file__)).parent
    shipped = {path.stem: path for path in package.glob(".mim/configs/recognition/*/*.py")}
    if name not in shipped:
        raise UsageError(f"mmaction2 has no recogniser '{name}'. {nearest_hint(name, shipped)}")
    return Config.fromfile(shipped[name]).to_dict()
