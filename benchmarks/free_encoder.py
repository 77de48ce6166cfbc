"""An encoder of Swin's shapes that costs nothing, which `feeding.py` installs as a plug-in."""

import torch

from extract.encoders.base import Encoder, Network


class Free(Encoder):
    picture, grid, channels, frames_per_token = 224, 7, 768, 2
    fingerprint = preprocessing = "free"

    def network(self, device: torch.device, dtype: torch.dtype) -> Network:
        # Noise is as costly to compress and write as real features.
        noise = torch.randn(1024, self.grid, self.grid, self.channels, device=device).half()

        def encode(clips: torch.Tensor) -> torch.Tensor:
            windows, tokens = len(clips), (clips.shape[1] + 1) // 2
            first = int(torch.randint(len(noise) - windows * tokens, ()))
            return noise[first : first + windows * tokens].unflatten(0, (windows, tokens))

        return encode
