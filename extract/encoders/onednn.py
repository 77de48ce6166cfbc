"""Whether oneDNN's fused kernels can be called on this CPU."""

import torch


def onednn_runs(dtype: torch.dtype) -> bool:
    has_avx = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (has_avx and torch.backends.mkldnn.is_available()):
        return False
    if dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_fp16_supported()
