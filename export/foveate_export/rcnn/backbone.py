"""ResNet with a feature pyramid, plain or with MTP R-CNN's non-local fusion."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import get_model
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.resnet import BasicBlock

from foveate_export.rcnn.design import Design

_STAGES = {"layer1": "0", "layer2": "1", "layer3": "2", "layer4": "3"}


class NonLocal(nn.Module):
    """Embedded-Gaussian attention. Keys and values are pooled, or the finest level would not fit."""

    def __init__(self, channels: int, pool: int) -> None:
        super().__init__()
        inner = min(channels // 2, 128)
        self.query, self.key, self.value = (nn.Conv2d(channels, inner, 1) for _ in range(3))
        self.pool = nn.AvgPool2d(pool) if pool > 1 else nn.Identity()
        self.mix = nn.Conv2d(inner, channels, 1)
        nn.init.zeros_(self.mix.weight)  # starts as the identity, so ImageNet's features survive

    def forward(self, features: Tensor) -> Tensor:
        pooled, inner = self.pool(features), self.query.out_channels
        queries = self.query(features).flatten(2).transpose(1, 2)
        attention = (queries @ (self.key(pooled).flatten(2) * inner**-0.5)).softmax(2)
        gathered = (attention @ self.value(pooled).flatten(2).transpose(1, 2)).transpose(1, 2)
        mixed: Tensor = self.mix(gathered.reshape(-1, inner, *map(int, features.shape[2:])))
        return features + mixed


class FusionPyramid(nn.Module):
    """Each level is a 1x1 convolution of its attended stage and the enlarged level above."""

    def __init__(self, stage_widths: list[int], width: int) -> None:
        super().__init__()
        top = len(stage_widths) - 1
        self.attend = nn.ModuleList(
            NonLocal(channels, 2 ** (top - level)) for level, channels in enumerate(stage_widths)
        )
        self.fuse = nn.ModuleList(
            nn.Conv2d(channels + width * (level < top), width, 1)
            for level, channels in enumerate(stage_widths)
        )

    def forward(self, stages: dict[str, Tensor]) -> dict[str, Tensor]:
        levels: list[Tensor] = []
        for stage, attend, fuse in reversed(
            list(zip(stages.values(), self.attend, self.fuse, strict=True))
        ):
            above = [functional.interpolate(level, scale_factor=2.0) for level in levels[:1]]
            levels.insert(0, fuse(torch.cat([attend(stage), *above], dim=1)))
        pool = functional.max_pool2d(levels[-1], 1, stride=2)
        return dict(zip(stages, levels, strict=True)) | {"pool": pool}


def build_backbone(design: Design, width: int) -> nn.Module:
    resnet = get_model("resnet18" if design.slim else design.backbone)
    widths = [resnet.fc.in_features // shrink for shrink in (8, 4, 2, 1)]
    if design.slim:
        widths[3] = widths[2]
        shortcut = nn.Sequential(
            nn.Conv2d(widths[2], widths[3], 1, stride=2, bias=False), nn.BatchNorm2d(widths[3])
        )
        resnet.layer4 = nn.Sequential(BasicBlock(widths[2], widths[3], 2, shortcut))
    backbone: nn.Module = BackboneWithFPN(resnet, _STAGES, widths, width)
    if design.fusion:
        backbone.fpn = FusionPyramid(widths, width)
    return backbone
