"""What a head costs, as in HTRM-Net's Table IX: parameters, operations and latency."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from data.errors import PipelineError
from data.store.store import Store
from data.support.console import lines, table
from heads.counting import count_sample
from heads.inputs.splits import why_uncountable
from heads.runs.folder import runs_under
from heads.runs.model import Model
from heads.runs.run import Run, open_run, open_store_for

_TIMINGS = 9


class Cost(msgspec.Struct, frozen=True):
    """The cost of counting one video from its features, without the frozen encoder."""

    run: str
    head: str
    parameters: int
    multiply_adds: int  # in matrix products and convolutions
    milliseconds: float  # the median, once warm
    device: str
    video: str
    tokens: int


class Costs(msgspec.Struct, frozen=True):
    rows: list[Cost]

    def describe(self) -> str:
        header = ["run", "head", "parameters", "multiply-adds", "latency", "device", "tokens"]
        rows = [
            (
                *(row.run, row.head, f"{row.parameters / 1e6:,.2f}M"),
                *(f"{row.multiply_adds / 1e9:,.3f}G", f"{row.milliseconds:,.1f} ms"),
                *(row.device, row.tokens),
            )
            for row in self.rows
        ]
        note = "For the store's video of median length, without the frozen encoder."
        return f"{table(header, rows)}\n\n{lines(note)}"


def cost(
    runs: Iterable[str | Path],
    store: str | Store | None = None,
    labels: str | None = None,
    device: str = "auto",
) -> Costs:
    """Measure runs and folders of runs. By default each uses its store, and `builtin` the first."""
    folders = (Path(item).expanduser() for item in runs)
    opened = [open_run(run, device) for folder in folders for run in runs_under(folder) or [folder]]
    trained: Sequence[Model] = [run for run in opened if isinstance(run, Run)] or opened
    owners = (run if isinstance(run, Run) else trained[0] for run in opened)
    stores = (open_store_for(owner, store, labels) for owner in owners)
    return Costs(list(map(_cost_of, opened, stores)))


def multiply_adds(work: Callable[[], object]) -> int:
    # Torch's counter does not see into its fused transformer and attention.
    was_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            work()
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)
    return counter.get_total_flops() // 2


def _cost_of(run: Model, store: Store) -> Cost:
    run.require_features_of(store)
    videos = [video for video in store.videos() if not why_uncountable(store, video, run.views)]
    if not videos:
        raise PipelineError(f"{store.location} has no video with the views of the plan {run.plan}.")
    video = sorted(videos, key=lambda video: video.duration)[len(videos) // 2]
    head, sample = run.head, run.read_sample(store, video)

    def seconds() -> float:
        start = time.perf_counter()
        count_sample(head, sample, run.needs_first_cycle)  # It waits for the GPU to finish.
        return time.perf_counter() - start

    operations = multiply_adds(seconds)
    _, *warm = (seconds() for _ in range(1 + _TIMINGS))
    return Cost(
        run.name,
        run.head_name,
        sum(parameter.numel() for parameter in head.parameters()),
        operations,
        round(1000 * statistics.median(warm), 2),
        str(head.device),
        video.id,
        sample.tokens,
    )
