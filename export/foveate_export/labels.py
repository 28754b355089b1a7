"""The class names of published weights."""

from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights
from torchvision.models.segmentation import FCN_ResNet50_Weights

# COCO's ids run from 1 to 90, and ten of them are unused.
COCO_BY_ID = tuple(MaskRCNN_ResNet50_FPN_Weights.DEFAULT.meta["categories"][1:])
COCO = tuple(name for name in COCO_BY_ID if name != "N/A")
VOC = tuple(FCN_ResNet50_Weights.DEFAULT.meta["categories"])
