"""torchvision's multi-scale RoiAlign as one GridSample, which TensorRT builds without a plugin."""

import torch
from torch import Tensor
from torch.nn import functional

from foveate_export.static.sampling import cell_centres, lattice

_SAMPLES = 2
_FINEST_STRIDE = 4


class Atlas:
    """Pyramid levels packed into one map, so that each box is sampled once, from its own level.

    The finest level lies on top, and the others side by side under it.
    """

    def __init__(self, levels: list[Tensor], canonical_scale: int) -> None:
        sizes = [(int(level.shape[3]), int(level.shape[2])) for level in levels]
        (width, height), strip_height = sizes[0], sizes[1][1]
        lefts = [sum(w for w, _ in sizes[1:place]) for place in range(1, len(levels) + 1)]
        strip = [
            functional.pad(level, (0, 0, 0, strip_height - h))
            for level, (_, h) in zip(levels[1:], sizes[1:], strict=True)
        ]
        below = functional.pad(torch.cat(strip, dim=3), (0, width - lefts[-1]))
        self._map = torch.cat([levels[0], below], dim=2)
        self._size_wh = width, height + strip_height
        origins = [(0, 0), *((left, height) for left in lefts[:-1])]
        self._table = torch.tensor(
            [
                (1 / (_FINEST_STRIDE << place), *origins[place], *sizes[place])
                for place in range(len(levels))
            ]
        )
        # A box of the canonical size reads the third level; the 1e-6 is torchvision's.
        self._min_areas = torch.tensor(
            [(canonical_scale * 2 ** (place - 2 - 1e-6)) ** 2 for place in range(1, len(levels))]
        )

    def pool(self, boxes: Tensor, cells: int) -> Tensor:
        """Features `[B*R, C, cells, cells]` of xyxy `[B,R,4]`."""
        rois, channels, points = int(boxes.shape[1]), int(self._map.shape[1]), cells * _SAMPLES
        boxes = boxes.reshape(-1, 4)
        sizes = boxes[:, 2:] - boxes[:, :2]
        level = (sizes[:, :1] * sizes[:, 1:] >= self._min_areas).float().sum(1).long()
        row = self._table[level]
        corner = boxes[:, :2] * row[:, :1]
        spans = torch.cat([corner, corner + (sizes * row[:, :1]).clamp(min=1)], dim=1)
        xs, ys = (
            self._in_atlas(along, row[:, 1 + axis : 2 + axis], row[:, 3 + axis : 4 + axis], axis)
            for axis, along in enumerate(cell_centres(spans, points))
        )
        grid = lattice(xs, ys).reshape(-1, rois * points, points, 2)
        sampled = functional.grid_sample(self._map, grid, align_corners=True)
        pooled = functional.avg_pool2d(sampled, _SAMPLES).reshape(-1, channels, rois, cells * cells)
        return pooled.transpose(1, 2).reshape(-1, channels, cells, cells)

    def _in_atlas(self, along: Tensor, origin: Tensor, length: Tensor, axis: int) -> Tensor:
        """A level's coordinates as the atlas's, from -1 to 1. Past the level's end they read 0."""
        inside = torch.minimum(along, length - 1) + origin
        return inside * (2 / (self._size_wh[axis] - 1)) - 1 + 4 * (along > length).float()
