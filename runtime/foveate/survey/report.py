"""The survey as one page that needs no network."""

import base64
from collections.abc import Callable, Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np

from foveate.survey.camera import metres_from
from foveate.survey.holes import Hole, Seen
from foveate.survey.outputs import hole_row
from foveate.survey.records import Point, SurveyedPhoto
from foveate_engines.files import replacing

_PAGE = Path(__file__).with_name("report.html")


def write_report(
    path: Path,
    photos: Sequence[SurveyedPhoto],
    holes: Sequence[Hole],
    thumbnail: Callable[[Seen], bytes],
    remarks: Sequence[str] = (),
) -> None:
    """The page is streamed, so that thumbnails are never all in memory."""
    parts = {
        "summary": (f"<p>{escape(line)}</p>" for line in [*_summary(photos, holes), *remarks]),
        "map": _map(photos, holes),
        "holes": (
            _hole(number, hole, thumbnail(hole.best)) for number, hole in enumerate(holes, 1)
        ),
        "photos": map(_photo, photos),
    }
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        for place, piece in enumerate(_PAGE.read_text(encoding="utf-8").split("@@")):
            file.writelines(parts[piece] if place % 2 else [piece])


def _summary(photos: Sequence[SurveyedPhoto], holes: Sequence[Hole]) -> Iterator[str]:
    covered = [photo.coverage for photo in photos if photo.coverage]
    area = sum(hole.measures.area_m2 for hole in holes if hole.measures)
    yield f"{len(holes) or 'No'} potholes found in {len(photos)} photos" + (
        f", {area:.2f} m² in all." if area else "."
    )
    if covered:
        smallest = max(coverage.smallest_hole_m for coverage in covered)
        far = max(coverage.smallest_hole_far_m for coverage in covered)
        edges = f" ({100 * far:.0f} cm at a photo's far edge)" if far > 1.1 * smallest else ""
        yield (
            f"Holes under {100 * smallest:.0f} cm across{edges} were too small to see in some or all "
            "photos. Finding none does not show that a road is sound."
        )
    if len(covered) < len(photos):
        unplaced = len(photos) - len(covered)
        yield f"{unplaced} photos have no usable pose: their finds are not measured, mapped or merged."


def _map(photos: Sequence[SurveyedPhoto], holes: Sequence[Hole]) -> Iterator[str]:
    footprints = [(photo.file_name, photo.coverage.footprint) for photo in photos if photo.coverage]
    if not footprints:
        return

    def drawn(ring: list[Point]) -> np.ndarray:
        return metres_from(footprints[0][1][0], np.array(ring)) * (1, -1)

    def polygon(ring: list[Point], title: str, kind: str) -> str:
        points = " ".join(f"{x:.2f},{y:.2f}" for x, y in drawn(ring))
        return f'<polygon class="{kind}" points="{points}"><title>{escape(title)}</title></polygon>'

    corners = drawn([point for _, ring in footprints for point in ring])
    box = " ".join(
        f"{value:.2f}" for value in (*corners.min(axis=0) - 2, *np.ptp(corners, axis=0) + 4)
    )
    yield f'<svg id="map" viewBox="{box}" role="img" aria-label="Map of photos and potholes">'
    yield from (polygon(ring, name, "footprint") for name, ring in footprints)
    for number, hole in enumerate(holes, 1):
        if hole.measures:
            x, y = drawn([hole.measures.centre])[0]
            yield f'<a href="#hole{number}" class="{hole.size_class}"><title>Pothole {number}</title>'
            yield f'<path d="M{x:.2f} {y:.2f}h0"/>'
            yield polygon(hole.measures.outline, f"Pothole {number}", "outline") + "</a>"
    yield '</svg><p id="scale"></p>'


def _cells(*cells: tuple[object, str]) -> str:
    """Each cell is a value, which is what sorts, and the format that it is shown in."""
    return "".join(
        "<td></td>"
        if value is None
        else f'<td data-value="{escape(str(value))}">{escape(format(value, form))}</td>'
        for value, form in cells
    )


def _hole(number: int, hole: Hole, thumbnail: bytes) -> str:
    row = hole_row(number, hole)
    jpeg = base64.b64encode(thumbnail).decode()
    picture = f'<td><img alt="Pothole {number}" src="data:image/jpeg;base64,{jpeg}"></td>'
    forms = {
        "size_class": "",
        "diameter_m": ".2f",
        "area_m2": ".3f",
        "area_error_m2": ".3f",
        "latitude": ".7f",
    }
    forms |= {
        "longitude": ".7f",
        "position_error_m": ".1f",
        "score": ".2f",
        "photos": "",
        "file_name": "",
    }
    cells = _cells(
        *((row[name], form) for name, form in forms.items()), ("cut by the frame" * row["cut"], "")
    )
    return f'<tr id="hole{number}">{_cells((number, ""))}{picture}{cells}</tr>\n'


def _photo(photo: SurveyedPhoto) -> str:
    forms = {
        "height_m": ".1f",
        "gsd_cm": ".2f",
        "smallest_hole_m": ".2f",
        "height_source": "",
        "focal_source": "",
    }
    covered = ((getattr(photo.coverage, name, None), form) for name, form in forms.items())
    cells = _cells(
        (photo.file_name, ""),
        (len(photo.sightings), ""),
        (photo.smallest_hole_px, ".0f"),
        *covered,
        (photo.note, ""),
    )
    return f"<tr>{cells}</tr>\n"
