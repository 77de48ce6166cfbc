"""Reading `--device`, for both stages. They hand torch in, because `data` does not import it."""

import functools
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from types import ModuleType

from data.errors import PipelineError, UsageError
from data.support.console import log

_BUILDS = "pytorch.org/get-started lists the builds"
# By words of CUDA's own messages.
_REMEDIES = {
    "kernel image": "Install a build of torch that knows this card: for a V100 or a GTX 10xx, the "
    f"one for CUDA 12.6 ({_BUILDS})",
    "driver": f"Update NVIDIA's driver, or install a build of torch for an older CUDA ({_BUILDS})",
}
_OTHER_REMEDY = "See with nvidia-smi whether it is free and sound"
_NO_CUDA = f"This torch was built without CUDA. To use a GPU, install one with it ({_BUILDS})."


def choose_devices(names: str | None, torch: ModuleType, most: int | None = None) -> list[str]:
    """Read `cuda:0,cuda:1`. By default, take every GPU that works, or else the CPU.

    Under torchrun, the default is this rank's own GPU. Trying a GPU takes some of its memory, so
    none is tried after the first `most`.
    """
    if names in {None, "", "auto", "cuda"}:
        if gpus := list(itertools.islice(_working_gpus(torch), most)):
            return gpus
        if names != "cuda":
            return ["cpu"]
    devices = _read(str(names))[:most]
    for device in devices:
        if device != "cpu" and (fault := _fault(device, torch)):
            raise PipelineError(f"{fault} Or use --device cpu.")
    return devices


def describe_device(device: str, torch: ModuleType) -> str:
    return device if device == "cpu" else f"{device} ({torch.cuda.get_device_name(device)})"


def cpu_has_bf16(capabilities: Mapping[str, object]) -> bool:
    """Whether bf16 is faster than fp32, given `torch.cpu.get_capabilities()`."""
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _read(names: str) -> list[str]:
    devices = []
    for name in map(str.strip, names.split(",")):
        if name.partition(":")[0] == "mps":
            raise UsageError("Apple's GPUs (mps) are not supported. Use --device cpu.")
        if not (parts := re.fullmatch(r"(cpu|cuda)(?::(0|[1-9][0-9]{0,2}))?", name)):
            raise UsageError(f"'{names}' is not a device. Write cpu, cuda or cuda:0,cuda:1.")
        devices.append("cpu" if parts[1] == "cpu" else f"cuda:{parts[2] or 0}")
    devices = list(dict.fromkeys(devices))
    if "cpu" in devices and len(devices) > 1:
        raise UsageError(f"'{names}' mixes the CPU with GPUs. Name only GPUs: the CPU decodes.")
    return devices


def _working_gpus(torch: ModuleType) -> Iterator[str]:
    count, rank = torch.cuda.device_count(), os.environ.get("LOCAL_RANK", "")
    are_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in {"", "-1"}
    if not torch.backends.cuda.is_built() and not are_hidden and shutil.which("nvidia-smi"):
        _warn_once(_NO_CUDA)
    for number in [int(rank) % count] if count and rank.isdecimal() else range(count):
        if fault := _fault(device := f"cuda:{number}", torch):
            _warn_once(fault)
        else:
            yield device


def _fault(device: str, torch: ModuleType) -> str | None:
    """Run a kernel: torch also counts cards that its build or the driver cannot use."""
    if not torch.backends.cuda.is_built():
        return f"{device} is not there. {_NO_CUDA}"
    if int(device.partition(":")[2]) >= (count := torch.cuda.device_count()):
        return f"{device} is not there: torch sees {count} GPUs. See what nvidia-smi lists."
    try:
        torch.ones(8, device=device).sum().item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cause = re.split(r"\.\s|\n", str(error).strip())[0]
        remedy = next((text for sign, text in _REMEDIES.items() if sign in cause), _OTHER_REMEDY)
        return f"{device} cannot be used ({cause}). {remedy}."
    return None


@functools.cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
