"""A rendered road and a flight over it, for `foveate demo`."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from foveate.survey.camera import displaced
from foveate_engines.engine import Array
from foveate_engines.files import replacing

_ORIGIN = (-4.48, 36.72)
_PIXELS_A_METRE = 100
_PHOTO_WH = (1500, 1000)
_HEIGHT_M = 10.0
# Metres along and across the road, and the diameter.
HOLES = [
    (9, 3.4, 0.7),
    (13.5, 6.4, 0.5),
    (18, 4.0, 0.95),
    (22, 7.0, 0.6),
    (27.5, 3.0, 0.4),
    (30, 5.9, 0.8),
]
_XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {}/></rdf:RDF></x:xmpmeta>"""


def _noise(shape: tuple[int, ...], grain: float, rng: np.random.Generator) -> Array:
    coarse = rng.standard_normal([int(side / grain) + 2 for side in shape[:2]], np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _asphalt(size_hw: tuple[int, int], rng: np.random.Generator) -> Array:
    light = (
        138
        + 5 * _noise(size_hw, 1, rng)
        + 3 * _noise(size_hw, 3, rng)
        + 4 * _noise(size_hw, 200, rng)
    )
    return np.asarray(light[..., None] * np.array([1, 0.99, 0.97]), np.float32)


def _dig(road: Array, x: int, y: int, diameter: float, rng: np.random.Generator) -> None:
    """A ragged pit of gravel, with the shadow of its rim."""
    half = round(diameter)
    area = road[y - half : y + half, x - half : x + half]
    down, across = np.mgrid[-half:half, -half:half]
    ragged = 0.1 * _noise(area.shape, half / 3, rng) + 0.04 * _noise(area.shape, 3, rng)
    pit = (np.hypot(across / 1.15, down * 1.15) / (diameter / 2) + ragged < 1).astype(np.float32)
    lit = cv2.GaussianBlur(np.roll(pit, (half // 6, half // 12), (0, 1)), (0, 0), 1 + half / 30)
    gravel = (95 + 16 * _noise(area.shape, 2.5, rng) + 8 * _noise(area.shape, 8, rng)) * (
        0.35 + 0.65 * lit
    )
    rim = cv2.GaussianBlur(pit, (0, 0), half / 12)
    area *= (1 + rim * 0.12 * _noise(area.shape, 2, rng))[..., None]
    area += cv2.GaussianBlur(pit, (0, 0), 0.7)[..., None] * (
        gravel[..., None] * np.array([1.06, 0.98, 0.88]) - area
    )


def road_patch(seed: int) -> Array:
    """A square of asphalt with two potholes."""
    rng = np.random.default_rng(seed)
    road = _asphalt((384, 384), rng)
    for x, y in [(100, 110), (270, 260)]:
        _dig(road, x, y, rng.uniform(40, 90), rng)
    return road.clip(0, 255).astype(np.uint8)


def _road(length_m: int, rng: np.random.Generator) -> Array:
    road = _asphalt((_PHOTO_WH[1], length_m * _PIXELS_A_METRE), rng)
    for verge in (road[:130], road[-130:]):
        verge[:] = (1 + 0.1 * _noise(verge.shape, 2, rng) + 0.05 * _noise(verge.shape, 60, rng))[
            ..., None
        ] * (96, 122, 66)
    road[155:167] += 80
    road[-167:-155] += 80
    road[494:506, np.arange(road.shape[1]) % 600 < 250] += 80
    for hole in HOLES:
        x, y, diameter = (round(metres * _PIXELS_A_METRE) for metres in hole)
        _dig(road, x, y, diameter, rng)
    return road.clip(0, 255).astype(np.uint8)


def render_flight(folder: Path, photos: int = 6) -> None:
    """Write photos straight down on a road that runs east, with DJI's metadata and a GPS error."""
    rng, (width, _) = np.random.default_rng(0), _PHOTO_WH
    road = _road(15 + 5 * (photos - 1), rng)
    for number in range(photos):
        left = 5 * number * _PIXELS_A_METRE
        place = np.array([[(left + width / 2) / _PIXELS_A_METRE, 0]]) + rng.normal(0, 0.5, 2)
        longitude, latitude = displaced(_ORIGIN, place)[0]
        fields = {"GpsLatitude": latitude, "GpsLongitude": longitude, "RelativeAltitude": _HEIGHT_M}
        fields |= {"GimbalYawDegree": 0, "GimbalPitchDegree": -90, "GimbalRollDegree": 0}
        fields |= {
            "CalibratedFocalLength": _HEIGHT_M * _PIXELS_A_METRE,
            "CalibratedOpticalCenterX": width / 2,
        }
        xmp = _XMP.format(" ".join(f'drone-dji:{name}="{value}"' for name, value in fields.items()))
        with replacing(folder / f"rendered_{number + 1}.jpg") as partial:
            Image.fromarray(road[:, left : left + width]).save(
                partial, quality=90, xmp=xmp.encode()
            )
