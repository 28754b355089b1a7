"""The layers, and loading them from a checkpoint."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet50, resnet101

from foveate_export.static.deformable import Deformable
from foveate_export.static.pixels import Normalise
from foveate_export.weights.checkpoints import State, load_state, read_checkpoint, tensor_named

PROTOTYPES = 32
_WIDTH = 256
_RATIOS = (1, 1 / 2, 2)
_FINEST_SCALE = 24
_UNUSED = re.compile(r"backbone\.layer\d|fpn\.downsample_layers\.2|semantic_seg_conv")


class Predictions(NamedTuple):
    """`[B,N,...]` for N priors, which are `[N,4]`: centre and size in pixels."""

    offsets: Tensor
    chances: Tensor
    coefficients: Tensor
    prototypes: Tensor
    priors: Tensor


def _conv(before: int, after: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, 3, stride, padding=1)


class Backbone(nn.Module):
    def __init__(self, state: State) -> None:
        super().__init__()
        resnet = resnet101() if "backbone.layers.2.22.conv1.weight" in state else resnet50()
        self.conv1, self.bn1, self.maxpool = resnet.conv1, resnet.bn1, resnet.maxpool
        self.layers = nn.ModuleList([resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4])
        for name, block in list(self.named_modules()):
            if f"backbone.{name}.conv2.conv_offset_mask.weight" in state:
                block.conv2 = Deformable(block.conv2.in_channels, block.conv2.stride[0])

    def forward(self, pixels: Tensor) -> list[Tensor]:
        stages = [self.maxpool(self.bn1(self.conv1(pixels)).relu())]
        for layer in self.layers:
            stages.append(layer(stages[-1]))
        return stages[2:]


class Pyramid(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lat_layers = nn.ModuleList(nn.Conv2d(width, _WIDTH, 1) for width in (2048, 1024, 512))
        self.pred_layers = nn.ModuleList(_conv(_WIDTH, _WIDTH) for _ in range(3))
        self.downsample_layers = nn.ModuleList(_conv(_WIDTH, _WIDTH, 2) for _ in range(2))

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        levels: list[Tensor] = []
        above = None
        for stage, lateral, predict in zip(
            stages[::-1], self.lat_layers, self.pred_layers, strict=True
        ):
            summed = lateral(stage)
            if above is not None:
                size = [int(side) for side in stage.shape[2:]]
                summed = summed + functional.interpolate(above, size, mode="bilinear")
            above = summed
            levels.insert(0, predict(summed).relu())
        for downsample in self.downsample_layers:
            levels.append(downsample(levels[-1]))
        return levels


class Head(nn.Module):
    def __init__(self, priors: int, classes: int) -> None:
        super().__init__()
        self.priors = priors
        self.upfeature = nn.Sequential(_conv(_WIDTH, _WIDTH), nn.ReLU())
        self.bbox_layer = _conv(_WIDTH, priors * 4)
        self.conf_layer = _conv(_WIDTH, priors * (classes + 1))
        self.mask_layer = _conv(_WIDTH, priors * PROTOTYPES)

    def forward(self, level: Tensor) -> list[Tensor]:
        shared = self.upfeature(level)
        count = int(level.shape[2]) * int(level.shape[3]) * self.priors
        return [
            layer(shared).permute(0, 2, 3, 1).reshape(-1, count, layer.out_channels // self.priors)
            for layer in (self.bbox_layer, self.conf_layer, self.mask_layer)
        ]


class Rescorer(nn.Module):
    """Guesses each mask's IoU for every class, from the mask alone."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        layers = [nn.Conv2d(*pair, 3, stride=2) for pair in pairwise((1, 8, 16, 32, 64, 128))]
        layers.append(nn.Conv2d(128, classes, 1))
        self.maskiou_net = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))

    def forward(self, masks: Tensor) -> Tensor:
        guesses: Tensor = self.maskiou_net(masks)
        return guesses.amax((2, 3))


class Yolact(nn.Module):
    """Built to fit `state`: the depth, deformable blocks, priors and classes all show in it."""

    def __init__(self, state: State, priors: int, classes: int) -> None:
        super().__init__()
        self.priors, self.classes = priors, classes
        self.normalise = Normalise((123.68, 116.78, 103.94), (58.40, 57.12, 57.38))
        self.backbone, self.fpn = Backbone(state), Pyramid()
        convolutions = [_conv(_WIDTH, _WIDTH) for _ in range(4)]
        layers = [
            *convolutions[:3],
            nn.Upsample(scale_factor=2, mode="bilinear"),
            convolutions[3],
            nn.Conv2d(_WIDTH, PROTOTYPES, 1),
        ]
        self.proto_net = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))
        self.prediction_layers = nn.ModuleList([Head(priors, classes)])
        self.maskiou_net = (
            Rescorer(classes) if "maskiou_net.maskiou_net.0.weight" in state else None
        )

    def forward(self, image: Tensor) -> Predictions:
        levels = self.fpn(self.backbone(self.normalise(image)))
        by_level = [self.prediction_layers[0](level) for level in levels]
        offsets, logits, coefficients = (
            torch.cat(parts, dim=1) for parts in zip(*by_level, strict=True)
        )
        height, width = map(int, image.shape[1:3])
        priors = [
            (x * width / columns, y * height / rows, *size)
            for place, (rows, columns) in enumerate(map(int, level.shape[2:]) for level in levels)
            for sizes in [self._prior_sizes(_FINEST_SCALE << place)]
            for y in (row + 0.5 for row in range(rows))
            for x in (column + 0.5 for column in range(columns))
            for size in sizes
        ]
        prototypes = self.proto_net(levels[0])
        return Predictions(
            offsets, logits.softmax(2), coefficients.tanh(), prototypes, torch.tensor(priors)
        )

    def _prior_sizes(self, scale: int) -> list[tuple[float, float]]:
        roots = [math.sqrt(ratio) for ratio in _RATIOS]
        if self.priors == len(_RATIOS):
            return [(scale * root,) * 2 for root in roots]  # plain YOLACT was trained on squares
        sides = [scale * 2 ** (step / 3) for step in range(3)]
        return [(side * root, side / root) for side in sides for root in roots]


def load_yolact(path: Path) -> Yolact:
    state = {n: v for n, v in read_checkpoint(path)["state_dict"].items() if not _UNUSED.match(n)}
    priors = len(tensor_named(state, "prediction_layers.0.bbox_layer.bias", path, "YOLACT")) // 4
    scores = len(tensor_named(state, "prediction_layers.0.conf_layer.bias", path, "YOLACT"))
    priors = 3 if priors == 3 else 9  # any other count then fails to load, with its cause
    model = Yolact(state, priors, max(scores // priors - 1, 1))
    load_state(model, state, path, "YOLACT on ResNet-50 or ResNet-101")
    return model.eval()
