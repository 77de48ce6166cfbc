"""SigLIP, which embeds pictures and texts in one space. `--names` and `--action` use it."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from data.errors import PipelineError
from data.support import cache
from data.support.extras import import_extra
from extract.encoders.checkpoints import HUB_WEIGHTS, hub_file, read_tensors
from extract.encoders.siglip import Siglip

REPOSITORY = "google/siglip-base-patch16-224"
REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
SIDE = 224  # of a picture, in pixels

Embeddings = NDArray[np.float32]  # [pictures or texts, channels], each of length 1

_SECTION = "texts"
_TOKENS, _END = 64, "</s>"  # The model was trained on texts that are padded with their end token.
_BATCH = 16


def fetch() -> Path:
    """Download the model's files, unless this machine has them, and return their folder."""
    import_extra("tokenizers", "hf")
    try:
        hub_file(REPOSITORY, REVISION, "tokenizer.json")
        return hub_file(REPOSITORY, REVISION, HUB_WEIGHTS).parent
    except PipelineError as error:
        raise PipelineError(
            f"Names need {REPOSITORY} (813 MB), which could not be downloaded from Hugging Face "
            f"({type(error.__cause__).__name__}). Run 'pipeline download names' while online."
        ) from error


class ImageTextModel:
    def __init__(self, device: torch.device, precision: str) -> None:
        self._folder, self._device = fetch(), device
        self._dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision, torch.float32)
        self._in_use = threading.Lock()

    def of_pictures(self, pictures: NDArray[np.uint8]) -> Embeddings:
        """`pictures` are RGB, `[n, SIDE, SIDE, 3]`."""
        pixels = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 127.5 - 1
        return self._embed(Siglip.of_pixels, pixels)

    def of_texts(self, texts: Sequence[str]) -> Embeddings:
        """Each text is embedded once, and then read from the user's cache."""
        keys = {text: f"{self._folder.name}/{self._dtype}/{text}" for text in texts}
        known: dict[str, Any] = {text: cache.recall_array(_SECTION, keys[text]) for text in keys}
        if new := [text for text in keys if known[text] is None]:
            embedded = self._embed(Siglip.of_tokens, self._tokens(new))
            for text, made in zip(new, embedded, strict=True):
                known[text] = made.astype(np.float16)
                cache.remember_array(_SECTION, keys[text], known[text])
        return np.array([known[text] for text in texts], np.float32)

    def _tokens(self, texts: list[str]) -> torch.Tensor:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self._folder / "tokenizer.json"))
        tokenizer.enable_truncation(_TOKENS)
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(_END), length=_TOKENS)
        return torch.tensor([tokenizer.encode(text).ids for text in texts])

    def _embed(
        self, tower: Callable[[Siglip, torch.Tensor], torch.Tensor], inputs: torch.Tensor
    ) -> Embeddings:
        with self._in_use, torch.no_grad():
            parts = [tower(self._model, part) for part in inputs.split(_BATCH)]
        return torch.nn.functional.normalize(torch.cat(parts).float()).cpu().numpy()

    @cached_property
    def _model(self) -> Siglip:
        tensors = read_tensors(self._folder / HUB_WEIGHTS, pickled=False)
        return Siglip(tensors, self._device, self._dtype)
