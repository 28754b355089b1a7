"""Readings from the EXIF and XMP of DJI, senseFly and Parrot photos."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.parsers import expat

from PIL.ExifTags import GPS, IFD, Base

from foveate.io.images import opened_image
from foveate.survey.camera import Lens
from foveate.survey.readings import Readings, number

Xmp = dict[str, str]
# Makers are told apart by namespace: a senseFly's EXIF may say Canon.
_NAMESPACES = {
    "dji": "dji",
    "sensefly": "sensefly",
    "parrot": "parrot",
    "pix4d": "camera",
    "camera": "camera",
}
_HEIGHTS = {
    "dji:relativealtitude": "RelativeAltitude, above take-off",
    "sensefly:height": "senseFly Height",
    "camera:abovegroundaltitude": "AboveGroundAltitude",
}
# Yaw, pitch and roll; whether they are the airframe's; and the sign of roll.
_ATTITUDES = [
    (("dji:gimbalyawdegree", "dji:gimbalpitchdegree", "dji:gimbalrolldegree"), False, 1),
    (("parrot:camerayawdegree", "parrot:camerapitchdegree", "parrot:camerarolldegree"), False, 1),
    (("camera:yaw", "camera:pitch", "camera:roll"), True, 1),
    (("sensefly:heading", "sensefly:pitchangle", "sensefly:rollangle"), True, -1),
]
# A viewer saves a photo only to turn it. An editor has many other reasons.
_VIEWERS = re.compile(r"windows|viewer|irfan|xnview|preview|picasa|^photos", re.IGNORECASE)
_EDITORS = re.compile(
    r"adobe|photoshop|lightroom|gimp|dxo|darktable|paint|capture one|affinity", re.IGNORECASE
)
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}
_RTK_FIXED = 50


def read_photo_metadata(path: Path, size_hw: tuple[int, int]) -> Readings:
    """`size_hw` is that of the upright pixels, which may be fewer than the camera wrote."""
    with opened_image(path) as image:
        exif, xmp = image.getexif(), parse_xmp(image.info.get("xmp", b""))
        tags, gps = dict(exif) | exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    heights = [
        (height, source)
        for key, source in _HEIGHTS.items()
        if (height := number(xmp.get(key))) is not None
    ]
    height, height_source = heights[0] if heights else (None, "")
    keys, airframe, sign = next((a for a in _ATTITUDES if a[0][1] in xmp), _ATTITUDES[0])
    yaw, pitch, roll = (number(xmp.get(key)) for key in keys)
    latitude, longitude = _position(gps, xmp)
    software = str(tags.get(Base.Software, "")).strip("\0 ")
    edited = bool(_EDITORS.search(software))
    turned = not edited and _VIEWERS.search(software)
    return Readings(
        latitude=latitude,
        longitude=longitude,
        height_m=height,
        height_source=height_source,
        yaw=yaw,
        pitch=pitch,
        roll=sign * (roll or 0.0),
        airframe=airframe,
        lens=_calibrated_lens(xmp, size_hw) or _exif_lens(tags, size_hw),
        position_error_m=0.1 if number(xmp.get("dji:rtkflag")) == _RTK_FIXED else None,
        doubt=f"{software} saved it, and may have turned the pixels but not the pose; use the original"
        if turned
        else "",
        note=f"edited in {software}: wrong if it was turned or cropped" if edited else "",
    )


def parse_xmp(packet: bytes | str) -> Xmp:
    """Values by `maker:name` in lower case, whether attributes or elements, up to any damage."""
    values: Xmp = {}
    makers: dict[str, str] = {}
    text: list[str] = []

    def keep(name: str, value: str) -> None:
        prefix, _, local = name.lower().partition(":")
        if prefix == "xmlns":
            makers[local] = value.lower()
        elif value.strip():
            home = makers.get(prefix, "") + prefix
            hints = (maker for word, maker in _NAMESPACES.items() if word in home)
            values.setdefault(
                f"{'camera' if prefix == 'camera' else next(hints, '')}:{local}", value.strip()
            )

    def start(name: str, attributes: dict[str, str]) -> None:
        text.clear()
        for key in sorted(attributes, key=lambda key: not key.startswith("xmlns")):
            keep(key, attributes[key])

    def end(name: str) -> None:
        keep(name, "".join(text))
        text.clear()

    def refuse(*_: Any) -> None:
        raise ValueError("XMP has no document type")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = text.append, refuse
    with suppress(expat.ExpatError, ValueError, LookupError):
        parser.Parse(packet, True)
    return values


def _position(gps: dict[int, Any], xmp: Xmp) -> tuple[float | None, float | None]:
    def from_exif(tag: int, side: int) -> float | None:
        parts = [number(part) for part in gps[tag]] if isinstance(gps.get(tag), tuple) else [None]
        if None in parts or not gps.get(side):
            return None
        degrees: float = sum((part or 0) / 60**place for place, part in enumerate(parts))
        return -degrees if str(gps[side]).upper().startswith(("S", "W")) else degrees

    def from_xmp(*names: str) -> float | None:
        return next(
            (
                number(xmp[key])
                for name in names
                for maker in ("dji", "sensefly")
                if (key := f"{maker}:{name}") in xmp
            ),
            None,
        )

    precise = (
        from_xmp("gpslatitude", "latitude"),
        from_xmp("gpslongitude", "gpslongtitude", "longitude"),
    )
    if None not in precise and any(precise):
        return precise
    return from_exif(GPS.GPSLatitude, GPS.GPSLatitudeRef), from_exif(
        GPS.GPSLongitude, GPS.GPSLongitudeRef
    )


def _calibrated_lens(xmp: Xmp, size_hw: tuple[int, int]) -> Lens | None:
    """DJI's calibration is in the sensor's pixels, and its optical centre tells how many those were."""
    focal, half_width = (
        number(xmp.get(f"dji:calibrated{name}")) for name in ("focallength", "opticalcenterx")
    )
    if not focal or not half_width:
        return None
    scale = max(size_hw) / (2 * half_width)
    dewarp = [
        n
        for part in xmp.get("dji:dewarpdata", "").rpartition(";")[2].split(",")
        if (n := number(part)) is not None
    ]
    if (
        len(dewarp) == 9
        and dewarp[0] > 0
        and dewarp[1] > 0
        and not number(xmp.get("dji:dewarpflag"))
    ):
        fx, fy, cx, cy, *distortion = dewarp
        return Lens(
            fx * scale, (cx * scale, cy * scale), tuple(distortion), fy / fx, "DewarpData", 0.003
        )
    return Lens(focal * scale, source="CalibratedFocalLength")


def _exif_lens(tags: dict[int, Any], size_hw: tuple[int, int]) -> Lens | None:
    focal, film, density, zoom, width, height = (
        number(tags.get(tag)) or 0.0
        for tag in (
            Base.FocalLength,
            Base.FocalLengthIn35mmFilm,
            Base.FocalPlaneXResolution,
            Base.DigitalZoomRatio,
            Base.ExifImageWidth,
            Base.ExifImageHeight,
        )
    )
    if zoom > 1.01:
        return None  # makers differ on whether the focal lengths include it
    # One-inch and APS-C sensors are 3:2, whatever shape the photo was cropped to.
    sensor = 1.5 if focal and (2.4 < film / focal < 3 or film / focal < 1.7) else None
    rough = Lens.from_35mm(film, size_hw, "35 mm equivalent", sensor) if film > 0 else None
    if focal <= 0 or density <= 0:
        return rough
    millimetres = _MILLIMETRES.get(tags.get(Base.FocalPlaneResolutionUnit, 2), 25.4)
    focal_px = focal * density / millimetres * max(size_hw) / (max(width, height) or max(size_hw))
    # Software that shrinks a photo may rewrite its size and leave the sensor's density.
    if rough and abs(focal_px / rough.focal_px - 1) > 0.15:
        return rough
    return Lens(focal_px, source="FocalLength and sensor size", error=0.02)
