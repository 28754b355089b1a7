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


def moved(boxes: Tensor, shifts: Tensor, log_scales: Tensor) -> Tensor:
    """Boxes shifted by shares of their size, and scaled."""
    sizes = boxes[..., 2:] - boxes[..., :2]
    return corners(boxes[..., :2] + sizes * (shifts + 0.5), sizes * log_scales.exp())


def wide_enough(boxes: Tensor, min_side: float) -> Tensor:
    """`[B,N]`: 1 for each of `[B,N,4]` whose sides both reach `min_side`, else 0."""
    return ((boxes[..., 2:] - boxes[..., :2]).amin(2) >= min_side).float()
