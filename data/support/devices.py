"""Reads `--device` for both stages. Callers pass torch in, because `data` does not import it."""

import functools
import importlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from types import ModuleType

from data.errors import PipelineError, UsageError
from data.support.console import log
from data.support.processes import run_in_processes, send_to_parent

_AUTOMATIC = {None, "", "auto", "cuda"}
_BUILDS = "pytorch.org/get-started lists the builds"
# The keys are words from CUDA's own messages.
_REMEDIES = {
    "kernel image": "Install a build of torch that supports this GPU: for a V100 or a GTX 10xx, "
    f"the one for CUDA 12.6 ({_BUILDS})",
    "driver": f"Update NVIDIA's driver, or install a build of torch for an older CUDA ({_BUILDS})",
}
_OTHER_REMEDY = "Check with nvidia-smi that it is free and working"
_NO_CUDA = f"This torch was built without CUDA. To use a GPU, install one with it ({_BUILDS})."


def choose_devices(names: str | None, torch: ModuleType, most: int | None = None) -> list[str]:
    """Open the devices that this process will use: by default every working GPU, or the CPU.

    Opening a GPU takes some of its memory, so only the first `most` are opened.
    """
    devices = []
    if names in _AUTOMATIC:
        devices = list(itertools.islice(_working_gpus(torch), most))
        if not devices and names != "cuda":
            return ["cpu"]
    if not devices:
        devices = _parse(str(names))[:most]
        for device in devices:
            if device != "cpu" and (fault := _fault(device, torch)):
                raise PipelineError(f"{fault} Or use --device cpu.")
    if devices != ["cpu"]:
        # By default, cuDNN rounds the inputs of an fp32 convolution to 10 bits.
        torch.backends.cudnn.allow_tf32 = False
    return devices


def devices_for_workers(names: str | None, torch: ModuleType, most: int | None = None) -> list[str]:
    """Choose as `choose_devices` does, but open the GPUs in a process that then exits.

    A GPU in exclusive-process mode admits one process. If this process has used the GPUs and no
    other can open them, the list is empty, and the caller must do the work in this process.
    """
    if not listed_gpus(names, torch):
        return choose_devices(names, torch, most)
    task = functools.partial(_send_devices, names, torch.__name__, most)
    [(_, answer), *_] = run_in_processes({"Checking the GPUs": task}, ["cpu"])
    has_failed = isinstance(answer, PipelineError)
    if (has_failed or answer == ["cpu"]) and torch.cuda.is_initialized():
        return []
    if has_failed:
        raise answer
    return answer


def listed_gpus(names: str | None, torch: ModuleType) -> list[str]:
    """List the GPUs without opening them. Under torchrun, the default is this rank's GPU."""
    if names not in _AUTOMATIC:
        return [device for device in _parse(str(names)) if device != "cpu"]
    count, rank = torch.cuda.device_count(), os.environ.get("LOCAL_RANK", "")
    numbers = [int(rank) % count] if count and rank.isdecimal() else range(count)
    return [f"cuda:{number}" for number in numbers]


def describe_device(device: str, torch: ModuleType) -> str:
    return device if device == "cpu" else f"{device} ({torch.cuda.get_device_name(device)})"


def cpu_has_bf16(capabilities: Mapping[str, object]) -> bool:
    """Whether bf16 is faster than fp32, given `torch.cpu.get_capabilities()`."""
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _send_devices(names: str | None, torch_name: str, most: int | None, _: str) -> None:
    send_to_parent(choose_devices(names, importlib.import_module(torch_name), most))


def _parse(names: str) -> list[str]:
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
    are_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in {"", "-1"}
    if not torch.backends.cuda.is_built() and not are_hidden and shutil.which("nvidia-smi"):
        _warn_once(_NO_CUDA)
    for device in listed_gpus(None, torch):
        if fault := _fault(device, torch):
            _warn_once(fault)
        else:
            yield device


def _fault(device: str, torch: ModuleType) -> str | None:
    """Run a kernel, because torch also counts GPUs that its build or the driver cannot use."""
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
