"""Files: images, video, COCO and drawings."""
