"""Fetching, reading, checking and hashing weights. No file here can run code."""

import hashlib
import pickle
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from data.errors import PipelineError

Tensors = Mapping[str, Tensor]

HUB_WEIGHTS = "model.safetensors"


def hub_file(repository: str, revision: str, name: str = HUB_WEIGHTS) -> Path:
    """Fetch a file from Hugging Face, once for each commit. Its folder is named after that."""
    from huggingface_hub.constants import HF_HUB_CACHE

    if not re.fullmatch(r"(\w[\w.-]*)?", revision):
        raise PipelineError(f"'{revision}' is not a commit, tag or branch of {repository}.")
    # The hub's client would find the same file, but takes a tenth of a second to load.
    folder = Path(HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    if (fetched := folder / "snapshots" / revision / name).is_file():
        return fetched
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision or None))
    except Exception as error:  # The hub's errors have no common base.
        cause = re.split(r"\.\s|\n", str(error).strip())[0]
        raise PipelineError(
            f"Could not download {name} of {repository} from Hugging Face ({cause}). Check the "
            "name, and run 'pipeline download ENCODER' while online. Or fetch "
            f"https://huggingface.co/{repository}/resolve/{revision or 'main'}/{name} on "
            "another machine, and pass it with --weights."
        ) from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the notices and the progress bar that transformers shows while it loads weights."""
    from transformers import logging

    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def read_tensors(path: Path, pickled: bool = True) -> dict[str, Tensor]:
    """Read safetensors or, if `pickled`, the tensors that torch saved."""
    if not path.is_file():
        raise PipelineError(f"{path}: no such file. Name a file of weights.")
    try:
        # A hub's cache keeps its files under their hashes, so the format is read from the contents.
        with path.open("rb") as stream:
            if not pickled or stream.read(9)[8:] == b"{":
                return load_file(path)
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError) as error:
        raise PipelineError(
            f"{path} is damaged, or holds objects other than tensors, which are never loaded "
            "because they can run code. Download it again, or save only its state_dict."
        ) from error
    if isinstance(saved, dict):
        saved = saved.get("state_dict", saved.get("model", saved))
    if not isinstance(saved, dict) or not all(isinstance(t, Tensor) for t in saved.values()):
        raise PipelineError(f"{path} holds no state_dict. Name a checkpoint.")
    return saved


def first_mismatch(tensors: Tensors, shapes: Mapping[str, Sequence[int]]) -> str | None:
    """Name a tensor that is unexpected, missing or of another shape."""
    if unexpected := tensors.keys() - shapes.keys():
        return f"{min(unexpected)} is unexpected"
    for name, shape in shapes.items():
        if name not in tensors:
            return f"{name} is missing"
        if tuple(tensors[name].shape) != tuple(shape):
            return f"{name} has the shape {tuple(tensors[name].shape)}, not {tuple(shape)}"
    return None


def fingerprint(tensors: Tensors, architecture: str = "") -> str:
    """Hash the tensors themselves, so that the file's name and format do not matter.

    `architecture` tells apart networks that make different things of the same tensors.
    """
    digest = hashlib.sha256(architecture.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].detach().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()
