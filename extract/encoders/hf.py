"""`hf:REPO`: an image or video model of transformers, from the hub or a folder."""

from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor, nn

from data.errors import PipelineError, UsageError
from data.support.extras import import_extra
from extract.encoders.checkpoints import (
    HUB_WEIGHTS,
    fingerprint,
    hub_file,
    quiet_transformers,
    read_tensors,
)
from extract.encoders.choice import Choice
from extract.encoders.modules import ModuleEncoder, as_map

# Only types whose outputs are known to lie in the picture's order. ViT-MAE's, say, are shuffled.
IMAGE_TYPES = (
    *("resnet", "regnet", "convnext", "convnextv2", "swin", "swinv2", "vit", "deit", "beit"),
    *("dinov2", "dinov2_with_registers", "dinov3_vit", "ijepa", "clip", "siglip"),
)
VIDEO_TYPES = ("videomae", "timesformer", "xclip")

# A processor of transformers 5 nests its image settings in the first. The others are not nested.
_PROCESSOR_FILES = (
    "processor_config.json",
    "video_preprocessor_config.json",
    "preprocessor_config.json",
)

Size = int | dict[str, int | None] | None


class _Processor(msgspec.Struct):
    image_mean: tuple[float, float, float]
    image_std: tuple[float, float, float]
    do_normalize: bool = True
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    do_center_crop: bool | None = None
    crop_size: Size = None
    size: Size = None

    @property
    def picture(self) -> int:
        size = (self.do_center_crop and self.crop_size) or self.size or 0
        return (
            size if isinstance(size, int) else size.get("height") or size.get("shortest_edge") or 0
        )

    @property
    def scaling(self) -> list[list[float]]:
        scale = self.rescale_factor if self.do_rescale else 1
        rows = (self.image_mean, self.image_std) if self.do_normalize else ([0] * 3, [1] * 3)
        return [[number / scale for number in row] for row in rows]


class HubModel(ModuleEncoder):
    takes_model = True

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        if not (choice.path.is_dir() if choice.path else choice.model):
            raise UsageError(
                "Write --encoder hf:REPO or hf:FOLDER. Its --weights are a folder too."
            )
        import_extra("transformers", "hf")
        self.revision = choice.revision
        if not choice.path:  # Every other file then comes from the same commit.
            self.weights_path = self._file("config.json").parent
            self.revision = self.weights_path.name
        self.settings = self._read(self._file("config.json"))
        self.type = self.settings.get("model_type")
        if self.type not in IMAGE_TYPES + VIDEO_TYPES:
            raise PipelineError(
                f"{choice.path or choice.model} is of the type '{self.type}'. hf: takes "
                f"{', '.join(IMAGE_TYPES + VIDEO_TYPES)}. Try timm:NAME, or write a plug-in."
            )
        processor = self._processor()
        self.tensors = read_tensors(self._file(HUB_WEIGHTS), pickled=False)
        architecture = msgspec.json.encode(self.settings, order="sorted").decode()
        self.fingerprint = fingerprint(self.tensors, architecture)
        frames = self._config().num_frames if self.type in VIDEO_TYPES else 0
        self.measure(processor.picture, processor.scaling, frames)

    def module(self) -> nn.Module:
        import transformers

        config = self._config()
        if self.type == "xclip":
            return self._xclip_vision_tower(config)
        architecture: Any = transformers.MODEL_MAPPING[type(config)]
        with quiet_transformers():  # It would list the classifier's tensors as unused.
            module, report = architecture.from_pretrained(
                None,
                config=config,
                state_dict={name: tensor.clone() for name, tensor in self.tensors.items()},
                dtype=torch.float32,
                ignore_mismatched_sizes=True,  # They are refused below, by name.
                output_loading_info=True,
            )
        random = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        if used := [name for name in random if not name.startswith("pooler.")]:
            raise PipelineError(
                f"The weights of {self.choice.path or self.choice.model} do not fit its "
                f"config.json: {min(used)} is missing or of another shape."
            )
        return module

    def maps(self, module: nn.Module, pixels: Tensor) -> Tensor:
        if pixels.ndim == 4:
            registers = getattr(module.config, "num_register_tokens", 0)
            found = module(pixel_values=pixels).last_hidden_state
            return found if found.ndim == 4 else as_map(found[:, registers:])
        clips = pixels.transpose(1, 2)
        is_xclip = self.type == "xclip"  # It takes and returns the frames of all clips in one axis.
        tokens = module(pixel_values=clips.flatten(0, 1) if is_xclip else clips).last_hidden_state
        if is_xclip:
            steps = tokens.unflatten(0, clips.shape[:2])
        elif self.type == "timesformer":  # A class token, and then each patch through time.
            steps = tokens[:, 1:].unflatten(1, (-1, self.frames)).transpose(1, 2)
        else:
            config: Any = module.config
            steps = tokens.unflatten(1, (self.frames // config.tubelet_size, -1))
        return as_map(steps.flatten(0, 1)).unflatten(0, steps.shape[:2]).transpose(1, 2)

    def _xclip_vision_tower(self, config: Any) -> nn.Module:
        """`from_pretrained` does not find this part's tensors in a checkpoint of the whole."""
        from transformers import XCLIPVisionModel

        module, prefix = XCLIPVisionModel(config), "vision_model."
        tensors = {
            name.removeprefix(prefix): tensor
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }
        # Some versions of transformers keep the layers one level down.
        self.load_strictly(getattr(module, "vision_model", module), tensors)
        return module

    def _config(self) -> Any:
        """Pass on only the architecture's own numbers: other settings can fetch and run code."""
        import transformers

        name, settings = str(self.type), self.settings
        if name in {"clip", "siglip", "xclip"}:
            name, settings = f"{name}_vision_model", settings.get("vision_config", {})
        config = transformers.CONFIG_MAPPING[name]
        own = config().to_dict().keys() - transformers.PreTrainedConfig().to_dict().keys()
        return config(**{key: settings[key] for key in own & settings.keys() if key[0] != "_"})

    def _file(self, name: str) -> Path:
        if not (folder := self.choice.path):
            return hub_file(self.choice.model, self.revision, name)
        if not (folder / name).is_file():
            raise PipelineError(f"{folder} has no {name}. Name a folder from save_pretrained.")
        return folder / name

    def _processor(self) -> _Processor:
        """A folder's files are tried in transformers' order. On the hub, each try is a request,
        so the commonest file comes first."""
        for name in _PROCESSOR_FILES if self.choice.path else reversed(_PROCESSOR_FILES):
            try:
                path = self._file(name)
            except PipelineError:
                continue
            saved = self._read(path)
            if name == _PROCESSOR_FILES[0]:
                saved = saved.get("image_processor") or saved.get("video_processor") or {}
            if saved:
                try:
                    return msgspec.convert(saved, _Processor)
                except msgspec.ValidationError as error:
                    raise PipelineError(f"{path} is not usable: {error}.") from error
        raise PipelineError(
            f"{self.choice.path or self.choice.model} has no image settings that can be read, in "
            f"{' or '.join(_PROCESSOR_FILES)}. Save its processor with save_pretrained."
        )

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise PipelineError(f"{path} is not usable: {error}.") from error
