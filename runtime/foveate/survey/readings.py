"""What is known of a camera from metadata, a pose file or flags. Nothing missing is guessed."""

import math
from dataclasses import dataclass, fields, replace
from fractions import Fraction

from foveate.survey.camera import Lens, Pose
from foveate_engines.errors import FoveateError

_FISHEYE_MM = 12
_FLAGS = {
    "latitude": "--poses",
    "longitude": "--poses",
    "height_m": "--height",
    "yaw": "--yaw",
    "pitch": "--pitch",
}


@dataclass(frozen=True, kw_only=True)
class Readings:
    """Any part of a `Pose`. `doubt` says why its angles cannot be trusted."""

    latitude: float | None = None
    longitude: float | None = None
    height_m: float | None = None
    yaw: float | None = None
    pitch: float | None = None
    roll: float | None = None
    focal_35mm: float | None = None
    focal_px: float | None = None
    lens: Lens | None = None
    position_error_m: float | None = None
    airframe: bool = False
    height_source: str = "given"
    focal_source: str = "given"
    doubt: str = ""
    note: str = ""

    def overridden(self, other: "Readings") -> "Readings":
        """These readings, with whatever `other` knows put in their place."""
        values = {field.name: getattr(other, field.name) for field in fields(other)}
        changes = {
            name: value
            for name, value in values.items()
            if value is not None and not isinstance(value, str | bool)
        }
        if other.height_m is not None:
            changes["height_source"] = other.height_source
        if other.focal_35mm or other.focal_px:
            changes |= {n: values[n] for n in ("lens", "focal_px", "focal_35mm", "focal_source")}
        if other.pitch is not None and self.airframe:
            changes |= {"airframe": False, "roll": other.roll}
        if other.yaw is not None:
            changes["doubt"] = ""
        return replace(self, **changes)

    def pose(self, size_hw: tuple[int, int], ground_offset_m: float = 0) -> Pose:
        """Raises FoveateError with the reason if there is no usable pose."""
        if self.doubt:
            raise FoveateError(self.doubt)
        known = {name: getattr(self, name) for name in _FLAGS}
        if missing := [name for name in _FLAGS if known[name] is None]:
            flags = " and ".join(dict.fromkeys(_FLAGS[name] for name in missing))
            raise FoveateError(f"it has no {', '.join(missing).replace('_m', '')}; pass {flags}")
        source = self.height_source
        if ground_offset_m and source != "--height":
            known["height_m"] -= ground_offset_m
            source += f" less {ground_offset_m:g} m"
        return Pose(
            **known,
            lens=self._lens(size_hw),
            roll=self.roll or 0.0,
            airframe=self.airframe,
            height_source=source,
            position_error_m=self.position_error_m or 2.0,
        )

    def _lens(self, size_hw: tuple[int, int]) -> Lens:
        lens = self.lens
        if lens is None and self.focal_px:
            lens = Lens(self.focal_px, source=self.focal_source)
        if lens is None and self.focal_35mm:
            lens = Lens.from_35mm(self.focal_35mm, size_hw, self.focal_source)
        if lens is None:
            raise FoveateError("it has no focal length; pass --focal-35mm or --focal-px")
        if 0 < lens.focal_px < Lens.from_35mm(_FISHEYE_MM, size_hw).focal_px:
            raise FoveateError("its lens is a fisheye, which a pinhole model cannot describe")
        return lens


def number(value: object) -> float | None:
    """A finite number from text such as `+40.10` or `401/10`, or from an EXIF value."""
    try:
        text = str(value).strip()
        parsed = float(Fraction(text) if "/" in text else text)
    except (ValueError, ArithmeticError):
        return None
    return parsed if math.isfinite(parsed) else None
