"""The optimisers and the learning-rate schedule of one phase of training."""

import warnings
from collections.abc import Mapping

from mmengine.optim import OPTIMIZERS
from mmengine.registry import PARAM_SCHEDULERS
from torch import Tensor, nn

from heads.settings import Settings

_WARM_UP_SHARE = 0.05
_NARROWEST_MATRIX = 16


class Optimisation:
    """AdamW, with Muon for the weight matrices if `muon_lr` is set. `rate` scales both."""

    def __init__(
        self,
        head: nn.Module,
        settings: Settings,
        rate: float,
        steps: int,
        own_rates: Mapping[nn.Module, float] | None = None,
    ) -> None:
        self.parameters, self.clip_norm = list(head.parameters()), settings.clip_norm
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        apart = [(list(part.parameters()), lr) for part, lr in (own_rates or {}).items()]
        taken = {weight for weights, _ in apart for weight in weights}
        for weight in (weight for weight in self.parameters if weight not in taken):
            is_matrix = weight.ndim == 2 and min(weight.shape) >= _NARROWEST_MATRIX
            (matrices if is_matrix and settings.muon_lr else others).append(weight)
        optimisers = [
            {"type": "AdamW", "params": others, "lr": rate * settings.lr, "fused": True},
            {"type": "Muon", "params": matrices, "lr": rate * settings.muon_lr, "momentum": 0.9},
            *({"type": "AdamW", "params": weights, "lr": lr} for weights, lr in apart),
        ]
        self.optimisers = [
            OPTIMIZERS.build(config | {"weight_decay": settings.weight_decay})
            for config in optimisers
            if config["params"]
        ]
        cosine = [
            {"type": "LinearLR", "start_factor": 0.1, "end": max(2, round(_WARM_UP_SHARE * steps))},
            {"type": "CosineAnnealingLR", "T_max": steps, "eta_min": 0},
        ]
        self.schedulers = [
            PARAM_SCHEDULERS.build(config | {"optimizer": optimiser, "by_epoch": False})
            for optimiser in self.optimisers
            for config in (cosine if settings.schedule == "cosine" else [])
        ]

    def step(self, loss: Tensor) -> None:
        loss.backward()
        if self.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters, self.clip_norm)
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        for scheduler in self.schedulers:
            scheduler.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{which}/{index}/{name}": tensor
            for which, optimiser in enumerate(self.optimisers)
            for index, tensors in optimiser.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }

    def restore(self, state: Mapping[str, Tensor], steps_done: int) -> None:
        documents = [optimiser.state_dict() for optimiser in self.optimisers]
        for key, tensor in state.items():
            which, index, name = key.split("/")
            group = self.optimisers[int(which)].param_groups[0]
            weight = group["params"][int(index)]
            # A file loses memory layouts, and the fused step needs its parameter's.
            laid_out = weight.detach().clone().copy_(tensor) if tensor.ndim else tensor
            documents[int(which)]["state"].setdefault(int(index), {})[name] = laid_out
        for optimiser, document in zip(self.optimisers, documents, strict=True):
            optimiser.load_state_dict(document)
        with warnings.catch_warnings(action="ignore"):  # They expect the optimiser to step first.
            for scheduler in self.schedulers * steps_done:
                scheduler.step()
