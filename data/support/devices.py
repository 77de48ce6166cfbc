"""Reading `--device`. Both stages hand in what torch reports, because `data` imports no torch."""

import os
import re
from collections.abc import Mapping

from data.errors import PipelineError, UsageError


def choose_devices(names: str | None, gpus: int) -> list[str]:
    """Read `cuda:0,cuda:1`. By default, take every GPU, or this rank's own under torchrun."""
    if names in {None, "auto", "cuda"} and gpus:
        rank = os.environ.get("LOCAL_RANK")
        return [f"cuda:{i}" for i in ([int(rank) % gpus] if rank else range(gpus))]
    devices = [name.strip() for name in (names or "auto").replace("auto", "cpu").split(",")]
    for device in devices:
        if not (parts := re.fullmatch(r"(cpu|cuda)(?::(0|[1-9][0-9]{0,2}))?", device)):
            raise UsageError(f"'{names}' is not a device. Write cpu, cuda or cuda:0,cuda:1.")
        if parts[1] == "cuda" and int(parts[2] or 0) >= gpus:
            raise PipelineError(f"{device} is not there: torch sees {gpus} GPUs. Use --device cpu.")
    return devices


def cpu_has_bf16(capabilities: Mapping[str, object]) -> bool:
    """Whether bf16 is faster than fp32, given `torch.cpu.get_capabilities()`."""
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
