"""Drawing results on pictures."""

import colorsys

import cv2
import numpy as np

from foveate.instances import Instances
from foveate.masks import Patch
from foveate_engines.engine import Array

Colour = tuple[int, int, int]
_MIN_CAPTIONED_WIDTH = 40  # a caption would hide a smaller object and its neighbours


def colour_of(number: int) -> Colour:
    """Bright colours that differ most between near numbers."""
    red, green, blue = colorsys.hsv_to_rgb((0.08 + number * 0.618034) % 1, 0.85, 1)
    return int(red * 255), int(green * 255), int(blue * 255)


def line_width(image: Array) -> int:
    return 1 + int(max(image.shape)) // 2500


def draw_instances(image: Array, found: Instances) -> Array:
    """A copy of `image` with masks tinted and outlined, or with boxes if there are no masks."""
    canvas, width = image.copy(), line_width(image)
    for index, name in reversed(list(enumerate(found.names))):
        colour = colour_of(int(found.labels[index]))
        x0, y0, x1, y1 = (round(side) for side in found.boxes[index].tolist())
        if found.masks is None or not draw_patch(canvas, found.patch(index).hard(), colour):
            cv2.rectangle(canvas, (x0, y0), (x1, y1), colour, width)
        if x1 - x0 >= _MIN_CAPTIONED_WIDTH * width:
            draw_caption(canvas, f"{name} {found.scores[index]:.2f}", (x0, y0), colour)
    return canvas


def draw_patch(canvas: Array, patch: Patch, colour: Colour, tint: float = 0.4) -> bool:
    """Tint and outline a hard patch. Says whether it had any pixel."""
    if not patch.pixels.any():
        return False
    region, inside = canvas[patch.region()], patch.pixels.view(np.uint8)
    blend = np.column_stack([np.eye(3) * (1 - tint), np.multiply(colour, tint)])
    cv2.copyTo(cv2.transform(region, blend), inside, region)
    outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=patch[:2])
    cv2.drawContours(canvas, outlines, -1, colour, line_width(canvas))
    return True


def draw_caption(canvas: Array, text: str, corner_xy: tuple[int, int], colour: Colour) -> None:
    """Black text on a coloured strip, above a point."""
    scale = 0.4 * line_width(canvas)
    (width, height), base = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    x, y = corner_xy[0], max(corner_xy[1], height + base)
    cv2.rectangle(canvas, (x, y - height - base), (x + width, y), colour, cv2.FILLED)
    cv2.putText(
        canvas, text, (x, y - base), cv2.FONT_HERSHEY_SIMPLEX, scale, (0, 0, 0), 1, cv2.LINE_AA
    )
