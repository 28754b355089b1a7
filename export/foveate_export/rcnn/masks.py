"""The mask branch: one stage or MTP R-CNN's three, and the MaskIoU head."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor

from foveate_export.rcnn.design import Design

ROI_CELLS = 14
MASK_CELLS = 28
_CASCADE_IOUS = (0.4, 0.6, 0.7)
_PLAIN_IOU = 0.5


def of_class(values: Tensor, labels: Tensor) -> Tensor:
    """From `[N, classes, ...]`, each row's own class: `[N, 1, ...]`."""
    rest = [int(side) for side in values.shape[2:]]
    return values.gather(1, labels.reshape(-1, 1, *[1] * len(rest)).expand(-1, 1, *rest))


def _with_mask(features: Tensor, logits: Tensor) -> Tensor:
    return torch.cat([features, functional.max_pool2d(logits.sigmoid(), 2)], dim=1)


class MaskBranch(nn.Module):
    """Maps RoI features `[N,C,14,14]` and classes `[N]` to masks, and a factor for each score."""

    def __init__(self, stages: list[nn.Module], iou_head: nn.Module | None = None) -> None:
        super().__init__()
        self.stages, self.iou_head = nn.ModuleList(stages), iou_head
        self.min_ious = _CASCADE_IOUS if len(stages) > 1 else (_PLAIN_IOU,)

    def forward(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor | None]:
        logits = of_class(self.stages[0](features), labels)
        for stage in list(self.stages)[1:]:
            logits = of_class(stage(_with_mask(features, logits)), labels)
        if self.iou_head is None:
            return logits.sigmoid(), None
        quality = of_class(self.iou_head(_with_mask(features, logits)), labels)
        return logits.sigmoid(), quality.clamp(0, 1)

    def losses(
        self, features: Tensor, labels: Tensor, targets: Tensor, box_ious: Tensor, outside: Tensor
    ) -> dict[str, Tensor]:
        """Each stage learns from the RoIs above its own IoU.

        `targets` `[N,1,28,28]` are the true masks over the RoIs, and `outside` `[N]` is the area
        that each has beyond its RoI, in cells.
        """
        losses, logits = {}, None
        for number, (stage, min_iou) in enumerate(zip(self.stages, self.min_ious, strict=True), 1):
            kept = box_ious >= min_iou
            features, labels, targets = features[kept], labels[kept], targets[kept]
            box_ious, outside = box_ious[kept], outside[kept]
            inputs = features if logits is None else _with_mask(features, logits[kept])
            logits = of_class(stage(inputs), labels).float()
            error = functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
            losses[f"mask{number}"] = error / max(targets.numel(), 1) / len(self.stages)
        if self.iou_head is not None and logits is not None:
            found, true = logits > 0, targets > 0.5
            ious = (found & true).sum((1, 2, 3)) / ((found | true).sum((1, 2, 3)) + outside + 1e-6)
            guess = of_class(self.iou_head(_with_mask(features, logits.detach())), labels)[:, 0]
            losses["mask_iou"] = (guess.float() - ious).square().sum() / max(len(ious), 1)
        return losses


def build_mask_branch(design: Design, width: int) -> MaskBranch:
    classes, depth = len(design.labels) + 1, 3 if design.slim else 4
    stages: list[nn.Module] = [
        nn.Sequential(
            MaskRCNNHeads(width + (stage > 0), [width] * depth, 1),
            MaskRCNNPredictor(width, width, classes),
        )
        for stage in range(len(_CASCADE_IOUS) if design.cascade else 1)
    ]
    if not design.mask_iou:
        return MaskBranch(stages)
    hidden = 64 if design.slim else 1024
    iou_head = nn.Sequential(
        MaskRCNNHeads(width + 1, [width] * (1 if design.slim else 3), 1),
        nn.Conv2d(width, width, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(width * (ROI_CELLS // 2) ** 2, hidden),
        nn.ReLU(),
        nn.Linear(hidden, hidden),
        nn.ReLU(),
        nn.Linear(hidden, classes),
    )
    return MaskBranch(stages, iou_head)
