"""FCA-RAC's baselines, FC-V and V-V. F is a video's number of tokens; k = 4 is a cycle's."""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from data.views import SAMPLES_PER_CYCLE as K
from heads.models.blocks import query_and_key
from heads.models.density import Batch
from heads.models.first_cycle import FirstCycleHead
from heads.recipes import BaselineSettings

_VALUE_WIDTH = 16
_MAPS, _COLUMNS = 32, 16


class AdaptingHead(FirstCycleHead):
    """Test-time adaptation: a copy of the prediction layers descends on the first cycle's error."""

    settings: BaselineSettings

    def infer(self, batch: Batch) -> Tensor:
        context = self.relate(*self.encode(batch), batch)

        def density(weights: dict[str, Tensor]) -> Tensor:
            return functional_call(self.predictor, weights, (context, batch))

        weights: dict[str, Tensor] = dict(self.predictor.named_parameters())
        for _ in range(self.settings.adapt.steps):
            weights = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
            with torch.enable_grad():
                error = self.density_error(density(weights), batch)[0].sum()
            gradients = torch.autograd.grad(error, list(weights.values()))
            weights = {
                name: weight - self.settings.adapt.lr * gradient
                for (name, weight), gradient in zip(weights.items(), gradients, strict=True)
            }
        return density(weights)


class FcV(AdaptingHead):
    """First cycle to video attention: the first cycle's tokens are the queries.

    Each token keeps its own term of the attention's sum, so that the result still follows time.
    """

    def __init__(self, settings: BaselineSettings, channels: int, grid: int) -> None:
        super().__init__(settings, channels, grid, inputs=K * _VALUE_WIDTH)
        self.query, self.key = query_and_key(settings.width)
        self.value = nn.Linear(settings.width, _VALUE_WIDTH)

    def relate(self, tokens: Tensor, first: Tensor, batch: Batch) -> Tensor:
        scores = self.key(tokens) @ self.query(first).mT / tokens.shape[2] ** 0.5  # [videos, F, k]
        attention = scores.masked_fill(~batch.mask[..., None], -torch.inf).softmax(1)
        attention = attention * batch.mask.sum(1)[:, None, None]  # about 1, whatever F is
        return (attention[..., None] * self.value(tokens)[:, :, None]).flatten(2)


class VV(AdaptingHead):
    """Video to video attention: S = Q Kᵀ, a 3x3 convolution to 32 maps, and pooling to 16 columns.

    All three are linear, so the keys are pooled first, and no F x F matrix is made.
    """

    def __init__(self, settings: BaselineSettings, channels: int, grid: int) -> None:
        super().__init__(settings, channels, grid, inputs=_MAPS * _COLUMNS)
        self.query, self.key = query_and_key(settings.width)
        self.conv = nn.Conv2d(3, _MAPS, (3, 1), padding=(1, 0))  # a channel for each column tap

    def relate(self, tokens: Tensor, first: Tensor, batch: Batch) -> Tensor:
        pooled = [
            F.adaptive_avg_pool1d(
                F.pad(keys[: s.tokens].T, (1, 1)).unfold(1, s.tokens, 1), _COLUMNS
            )
            for keys, s in zip(self.key(tokens), batch.samples, strict=True)
        ]  # [d, 3 taps, 16] for each video
        queries = self.query(tokens) * batch.mask[..., None] / tokens.shape[2] ** 0.5
        similarity = torch.einsum("vfd,vdtc->vtfc", queries, torch.stack(pooled))
        return self.conv(similarity).transpose(1, 2).flatten(2)
