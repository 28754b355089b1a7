"""Box arithmetic."""

import torch
from torch import Tensor


def corners(centres: Tensor, sizes: Tensor) -> Tensor:
    """xyxy `[..., 4]` from centres and sizes `[..., 2]`."""
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=centres.dim() - 1)


def frame_xyxy(size_hw: tuple[int, int]) -> Tensor:
    """(width, height, width, height), to scale or limit boxes with."""
    return torch.tensor(size_hw[::-1] * 2, dtype=torch.float32)


def clipped(boxes: Tensor, size_hw: tuple[int, int]) -> Tensor:
    return torch.minimum(torch.relu(boxes), frame_xyxy(size_hw))
