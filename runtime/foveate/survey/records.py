"""What a survey knows of each photo. These are the lines of its journal."""

import msgspec

Point = tuple[float, float]


class Measures(msgspec.Struct, frozen=True):
    """Points are (longitude, latitude), and errors one standard deviation."""

    centre: Point
    outline: list[Point]
    area_m2: float
    area_error_m2: float
    length_m: float
    position_error_m: float
    gsd_cm: float


class Sighting(msgspec.Struct, frozen=True):
    """One hole in one photo. `cut` says that it touches the photo's edge."""

    label: str
    score: float
    box: tuple[float, float, float, float]
    area_px: int
    cut: bool
    measures: Measures | None
    thumbnail: bytes = b""


class Coverage(msgspec.Struct, frozen=True):
    """The road that a photo shows. Figures hold at its centre, and `far` at its worst corner."""

    footprint: list[Point]
    height_m: float
    gsd_cm: float
    smallest_hole_m: float
    smallest_hole_far_m: float
    height_source: str
    focal_source: str


class SurveyedPhoto(msgspec.Struct, frozen=True):
    """Without a usable pose there is no `coverage`, and `note` says why."""

    file_name: str
    width: int
    height: int
    model_calls: int
    smallest_hole_px: float
    coverage: Coverage | None
    sightings: list[Sighting]
    note: str = ""
