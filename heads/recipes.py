"""The settings, defaults and presets of our own heads. docs/methods.md explains each."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from data.views import DENSE_GRID, UNIFORM, View
from heads.settings import Grid, Length, Section, Settings, Share, Weight

Rate = Annotated[float, Meta(gt=0, le=1)]
Reach = Annotated[int, Meta(ge=0, le=32)]  # tokens on each side
Presets = Mapping[str, Mapping[str, Any]]

_PLAIN = {"augment.retime": 0, "augment.reverse": 0, "augment.scramble": 0, "weight_decay": 0}
_OVERFIT = _PLAIN | {"holdout": 0, "dropout": 0}
_PAPER = _PLAIN | {
    "stem": "paper",
    "schedule": "constant",
    "clip_norm": 0,
    "choose_after": 0,
    "batch_size": 32,
}
_PAPER_UNIFORM = _PAPER | {
    "epochs": 200,
    "steps": 0,
    "dropout": 0.1,
    "by_lag": False,
    "softplus": False,
    "loss.count": 0,
    "loss.density": 1,
    "loss.relative": False,
}
_PAPER_CYCLE = _PAPER | {
    "epochs": 0,
    "steps": 16_000,
    "lr": 8e-6,
    "batch_size": 8,
    "dropout": 0,
    "output": "density",
}
_FCA_AS_PUBLISHED = {"motion": False, "supervise": "first", "augment.pause": 0}


class Loss(Section, frozen=True):
    count: Weight = 1.0  # |predicted - true| / true
    density: Weight = 10.0  # mean squared error
    relative: bool = False  # Densities are compared in units of the video's mean density.


class Augment(Section, frozen=True):
    """The probability that each augmentation is applied to a training sample."""

    retime: Share = 0.0
    reverse: Share = 0.0
    scramble: Share = 0.0


class CycleAugment(Augment, frozen=True):
    pause: Share = 0.0


class DensitySettings(Settings, frozen=True, kw_only=True):
    epochs: Length = 10
    steps: Length = 300
    lr: Rate = 2e-3
    weight_decay: Share = 0.02
    choose_after: Share = 0.6
    grid: Grid = 2
    stem: Literal["light", "paper"] = "light"
    width: Annotated[int, Meta(ge=64, le=1024, multiple_of=16)] = 128
    detrend: Reach = 0  # in the light stem
    precision: Literal["auto", "fp32", "bf16"] = "auto"  # of training, and of the paper stem
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    loss: Loss = Loss()
    augment: Augment = Augment(scramble=0.5)

    @classmethod
    def implied_by(cls, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        paper_stem = {"grid": 7, "width": 512, "lr": 1e-4, "muon_lr": 0, "augment.scramble": 0}
        return paper_stem if chosen.get("stem") == "paper" else {}


class UniformSettings(DensitySettings, frozen=True, kw_only=True):
    steps: Length = 400
    muon_lr: Share = 0.02
    detrend: Reach = 8
    scales: Annotated[tuple[Literal[1, 4, 8], ...], Meta(min_length=1, max_length=3)] = (1, 4, 8)
    heads: Literal[1, 2, 4, 8, 16] = 4
    by_lag: bool = True  # A similarity matrix's columns are lags instead of times.
    softplus: bool = True  # Densities are kept positive.
    loss: Loss = Loss(density=0.3, relative=True)
    augment: Augment = Augment(retime=0.7, reverse=0.5, scramble=1.0)

    def views(self, plan: str) -> tuple[View, ...]:
        return tuple(UNIFORM[scale] for scale in self.scales)


class TransRacSettings(UniformSettings, frozen=True, kw_only=True):
    presets: ClassVar[Presets] = {"paper": _PAPER_UNIFORM | {"lr": 8e-6}, "overfit": _OVERFIT}


class HtrmSettings(UniformSettings, frozen=True, kw_only=True):
    similarity: Literal["both", "self-attention", "dual-softmax", "none"] = "both"
    drop: Literal["matrix", "element"] = "matrix"
    drop_rate: Share = 0.3  # p
    context: bool = True
    context_reach: Reach = 2  # ΔK
    fusion: bool = True

    presets: ClassVar[Presets] = {
        "paper": _PAPER_UNIFORM | {"lr": 1e-4},
        "overfit": _OVERFIT | {"drop_rate": 0},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.similarity == "none" and not self.context:
            raise ValueError("without similarity, context must stay on")


class CycleSettings(DensitySettings, frozen=True, kw_only=True):
    output: Literal["speed", "density"] = "speed"  # A speed is relative to the first cycle's.

    presets: ClassVar[Presets] = {"paper": _PAPER_CYCLE, "overfit": _OVERFIT}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.augment.retime or self.augment.reverse:
            raise ValueError("augment.retime and augment.reverse would move the first cycle")


class Tka(Section, frozen=True):
    """FCA-RAC's training knowledge augmentation, which retrieves similar first cycles."""

    k: Annotated[int, Meta(ge=0, le=100)] = 10  # 0 leaves the phase out.
    fusion: Literal["attention", "average", "max"] = "attention"
    length: Annotated[float, Meta(gt=0, le=100)] = 0.1  # as a multiple of pre-training's
    lr: Annotated[float, Meta(gt=0, le=100)] = 0.25  # likewise
    rescale: bool = True  # A neighbour responds in units of its own amplitude, not the video's.
    attention_lr: Share = 0.05  # Not a multiple: at 2e-6, no score could move by over 0.004.

    @property
    def neighbours(self) -> int:
        """Max pooling selects the closest cycle, so it is TKA with K = 1."""
        return min(self.k, 1) if self.fusion == "max" else self.k


class FcaSettings(CycleSettings, frozen=True, kw_only=True):
    kernels: Annotated[
        tuple[Annotated[int, Meta(ge=2, le=16)], ...], Meta(min_length=1, max_length=15)
    ] = (3, 4, 5)
    motion: bool = True  # The prediction layers also see how the video moves.
    supervise: Literal["all", "first"] = "all"  # the cycles that the density loss looks at
    augment: CycleAugment = CycleAugment(scramble=0.5, pause=0.8)
    tka: Tka = Tka()

    presets: ClassVar[Presets] = {
        "paper": _PAPER_CYCLE | _FCA_AS_PUBLISHED | {"tka.attention_lr": 0.01},
        "overfit": _OVERFIT | {"augment.pause": 0},
    }
    formerly: ClassVar[Mapping[str, Any]] = _FCA_AS_PUBLISHED | {
        "tka.rescale": False,
        "tka.attention_lr": 0,
    }


class Adapt(Section, frozen=True):
    steps: Annotated[int, Meta(ge=0, le=1000)] = 5
    lr: Rate = 1e-3


class BaselineSettings(CycleSettings, frozen=True, kw_only=True):
    adapt: Adapt = Adapt()


class DenseSettings(Settings, frozen=True, kw_only=True):
    """Short by default: training starts from weights that already count."""

    epochs: Length = 5
    steps: Length = 100
    batch_size: Annotated[int, Meta(ge=1, le=4096)] = 4
    grid: Grid = DENSE_GRID
    min_validation: Length = 8  # With fewer validation videos, the network is not fine-tuned.

    formerly: ClassVar = {"min_validation": 0}
