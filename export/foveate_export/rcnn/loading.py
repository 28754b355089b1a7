"""R-CNNs from checkpoints: ours, and torchvision's Mask R-CNN v1 and v2."""

from pathlib import Path
from typing import NamedTuple

import msgspec
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.mask_rcnn import MaskRCNNPredictor

from foveate_engines.files import sha256_of
from foveate_export.catalogue import CATALOGUE
from foveate_export.labels import COCO_BY_ID
from foveate_export.rcnn.design import Design
from foveate_export.rcnn.masks import MaskBranch
from foveate_export.rcnn.model import Rcnn, build_rcnn
from foveate_export.weights.checkpoints import State, load_state, read_checkpoint, tensor_named

_EXPECTED = "torchvision's Mask R-CNN R50-FPN"
_DEFAULT_SIZE = (800, 800)


class Loaded(NamedTuple):
    """`labels` are the likely class names: they hold only if there are `classes` of them."""

    model: Rcnn
    name: str
    classes: int
    labels: tuple[str, ...]
    size_hw: tuple[int, int]


def load_rcnn(path: Path) -> Loaded:
    checkpoint = read_checkpoint(path)
    if "design" not in checkpoint:
        return _from_torchvision(checkpoint["state_dict"], path)
    design = msgspec.convert(checkpoint["design"], Design)
    model = build_rcnn(design).eval()
    load_state(model, checkpoint["state_dict"], path, design.name)
    height, width = checkpoint["size_hw"]
    return Loaded(model, design.name, len(design.labels), design.labels, (height, width))


def _from_torchvision(state: State, path: Path) -> Loaded:
    logits = tensor_named(state, "roi_heads.mask_predictor.mask_fcn_logits.weight", path, _EXPECTED)
    classes, hidden = logits.shape[:2]
    second = "backbone.fpn.inner_blocks.0.1.weight" in state
    build = detection.maskrcnn_resnet50_fpn_v2 if second else detection.maskrcnn_resnet50_fpn
    source = build(weights=None, weights_backbone=None, num_classes=classes)
    heads = source.roi_heads
    heads.mask_predictor = MaskRCNNPredictor(source.backbone.out_channels, hidden, classes)
    load_state(source, state, path, _EXPECTED)
    published = CATALOGUE["maskrcnn-v1"].download
    if not second and published and sha256_of(path).startswith(published.sha256):
        # torchvision runs these weights, and no others, without the usual epsilon.
        for module in source.modules():
            if isinstance(module, nn.BatchNorm2d) and module.running_var is not None:
                module.running_var -= module.eps
    masks = MaskBranch([nn.Sequential(heads.mask_head, heads.mask_predictor)])
    heads.mask_head = heads.mask_predictor = heads.mask_roi_pool = None
    return Loaded(Rcnn(source, masks).eval(), "maskrcnn", classes - 1, COCO_BY_ID, _DEFAULT_SIZE)
