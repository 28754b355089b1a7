"""Mask R-CNN and MTP R-CNN, on torchvision's parts."""
