"""DCNv2 as a GridSample and a 1x1 convolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import deform_conv2d

_TAPS = 9


class Deformable(nn.Conv2d):
    """A modulated deformable 3x3. It is torchvision's operator, except while being exported."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__(channels, channels, 3, stride, padding=1)
        self.conv_offset_mask = nn.Conv2d(channels, 3 * _TAPS, 3, stride, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        field = self.conv_offset_mask(input)
        offsets, modulation = field[:, : 2 * _TAPS], field[:, 2 * _TAPS :].sigmoid()
        if torch.onnx.is_in_onnx_export():
            return self.rewritten(input, offsets, modulation)
        result: Tensor = deform_conv2d(
            input, offsets, self.weight, self.bias, self.stride, 1, mask=modulation
        )
        return result

    def rewritten(self, features: Tensor, offsets: Tensor, modulation: Tensor) -> Tensor:
        height, width = map(int, features.shape[2:])
        rows, columns = map(int, offsets.shape[2:])
        taps = torch.arange(_TAPS)[:, None, None]
        ys = taps // 3 - 1 + torch.arange(rows)[:, None] * self.stride[0]
        xs = taps % 3 - 1 + torch.arange(columns) * self.stride[1]
        # Offsets come as (y, x) for each tap; the grid wants (x, y), from -1 to 1.
        pairs = offsets.reshape(-1, _TAPS, 2, rows, columns)
        across = (pairs[:, :, 1] + (xs + 0.5)) * (2 / width) - 1
        down = (pairs[:, :, 0] + (ys + 0.5)) * (2 / height) - 1
        grid = torch.stack([across, down], dim=4).reshape(-1, _TAPS * rows, columns, 2)
        sampled = functional.grid_sample(features, grid, align_corners=False)
        weighted = sampled * modulation.reshape(-1, 1, _TAPS * rows, columns)
        stacked = weighted.reshape(-1, self.in_channels * _TAPS, rows, columns)
        kernel = self.weight.reshape(self.out_channels, self.in_channels * _TAPS, 1, 1)
        return functional.conv2d(stacked, kernel, self.bias)
