"""The first step of every graph."""

import torch
from torch import Tensor, nn

Triple = tuple[float, float, float]


class Normalise(nn.Module):
    """uint8 `[B,H,W,3]` to float `[B,3,H,W]`, with a mean and deviation on the 0..255 scale."""

    def __init__(self, mean: Triple, std: Triple) -> None:
        super().__init__()
        self.mean, self.std = mean, std

    def forward(self, image: Tensor) -> Tensor:
        # TensorRT allows nothing but a cast on uint8, so the cast comes first.
        pixels = image.float().permute(0, 3, 1, 2)
        if any(self.mean):
            pixels = pixels - torch.tensor(self.mean, device=image.device).view(1, 3, 1, 1)
        return pixels * (1 / torch.tensor(self.std, device=image.device)).view(1, 3, 1, 1)


def unit_range() -> Normalise:
    return Normalise((0, 0, 0), (255, 255, 255))


def imagenet() -> Normalise:
    return Normalise((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
