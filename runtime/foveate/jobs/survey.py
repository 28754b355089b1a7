"""`foveate survey`: a flight's files in, a map of potholes out."""

import hashlib
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from foveate.io.sources import Source, find_sources
from foveate.io.systemd import notify
from foveate.io.watching import watch
from foveate.jobs.streaming import Progress, Tally, logger, no_progress, ordered_map
from foveate.pixels import size_of
from foveate.survey.flight import Flight, Shot
from foveate.survey.holes import merge_sightings
from foveate.survey.journal import Journal, open_journal
from foveate.survey.outputs import write_holes, write_photos
from foveate.survey.readings import Readings
from foveate.survey.records import SurveyedPhoto
from foveate.survey.report import write_report
from foveate.survey.surveyor import Surveyor
from foveate_engines.errors import FoveateError

_REWRITE_SHARE = 0.1  # of a watch's time, at most, goes to rewriting the outputs


def survey_files(
    surveyor: Surveyor,
    inputs: Iterable[str | Path],
    output: str | Path,
    *,
    flight: Flight | None = None,
    watch_until: threading.Event | None = None,
    remarks: Sequence[str] = (),
    progress: Progress = no_progress,
) -> Tally:
    """Survey files and folders into `output`, skipping what an earlier run there has done.

    With `watch_until`, go on taking new files until it is set. `remarks` head the report.
    """
    paths, folder, flight = [Path(path) for path in inputs], Path(output), flight or Flight()
    batches = watch(paths, watch_until) if watch_until else [find_sources(paths)]
    settings = surveyor.segmenter.fingerprint, surveyor.refiner, surveyor.min_diameter_m
    settings_key = repr((settings, flight.given, flight.ground_offset_m, flight.every_s))
    path = folder / "journal" / f"{hashlib.sha256(settings_key.encode()).hexdigest()[:16]}.jsonl"
    if not path.exists() and any(path.parent.glob("*.jsonl")):
        logger.info("The model or the settings have changed, so every photo is surveyed again.")
    with open_journal(path) as journal:
        if len(journal):
            logger.info(f"Resuming: {len(journal)} photos are already surveyed.")
        run, due, stale = _Run(surveyor, flight, journal, progress, watch_until), 0.0, False
        notify("READY=1")
        for sources in batches:
            notify("WATCHDOG=1")
            run.add(sources)
            stale |= bool(sources)
            if watch_until and stale and (start := time.monotonic()) >= due:
                run.write(folder, remarks)
                due, stale = start + (time.monotonic() - start) / _REWRITE_SHARE, False
        return run.write(folder, remarks)


@dataclass
class _Run:
    surveyor: Surveyor
    flight: Flight
    journal: Journal
    progress: Progress
    stop: threading.Event | None
    keys: dict[Path, list[str]] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)
    warned: set[tuple[Path, str]] = field(default_factory=set)

    def add(self, sources: list[Source]) -> None:
        if not sources:  # most polls of a watched folder, and matching indexes the whole pose table
            return
        rows, done = self.flight.rows_for(sources), len(self.keys)
        if self.flight.table and not rows and not self.stop:
            raise FoveateError(
                f"The pose file names none of the photos, such as {sources[0].name}."
            )
        shots = self._shots(sources, rows)
        for source, shot, result in ordered_map(self._survey, shots, self.surveyor.segmenter.lanes):
            notify("WATCHDOG=1")
            if isinstance(result, FoveateError):
                self._fail(source, result)
                continue
            if result is not None:
                self.journal.add(shot.key, result)
            photo = result or self.journal.read(shot.key)
            if photo.coverage is None and (source.path, photo.note) not in self.warned:
                self.warned.add((source.path, photo.note))
                logger.warning(f"{photo.file_name} is not measured: {photo.note}.")
            self.keys[source.path].append(shot.key)
            self.progress(len(self.keys), done + len(sources))

    def _shots(
        self, sources: list[Source], rows: dict[str, Readings]
    ) -> Iterator[tuple[Source, Shot]]:
        for source in sources:
            self.keys[source.path] = []
            self.failures.pop(source.path, None)
            try:
                for shot in self.flight.shots(source, rows.get(source.name)):
                    if self.stop and self.stop.is_set() and shot.key not in self.journal:
                        break
                    yield source, shot
            except FoveateError as error:
                self._fail(source, error)

    def _survey(
        self, item: tuple[Source, Shot]
    ) -> tuple[Source, Shot, SurveyedPhoto | FoveateError | None]:
        source, shot = item
        if shot.key in self.journal:
            return source, shot, None
        try:
            image, readings = shot.load()
            try:
                pose, note = (
                    readings.pose(size_of(image), self.flight.ground_offset_m),
                    readings.note,
                )
            except FoveateError as error:
                pose, note = None, str(error)
            return source, shot, self.surveyor.survey(image, pose, shot.name, note)
        except FoveateError as error:
            return source, shot, error

    def _fail(self, source: Source, error: FoveateError) -> None:
        named = source.path.name in str(error)
        self.failures[source.path] = str(error) if named else f"{source.name}: {error}"
        logger.error(self.failures[source.path])

    def write(self, folder: Path, remarks: Sequence[str]) -> Tally:
        keys = [key for keys in self.keys.values() for key in keys]
        photos = [self.journal.read(key, thumbnails=False) for key in keys]
        holes, failures = merge_sightings(photos), list(self.failures.values())
        key_of = {id(photo): key for photo, key in zip(photos, keys, strict=True)}
        if photos:  # a run that read nothing must not wipe the results of one that did
            write_holes(folder, holes)
            write_photos(folder, photos)
            write_report(
                folder / "report.html",
                photos,
                holes,
                lambda seen: (
                    self.journal.read(key_of[id(seen.photo)])
                    .sightings[seen.index_in_photo]
                    .thumbnail
                ),
                [*remarks, *(f"Not surveyed: {failure}" for failure in failures)],
            )
        return Tally(len(photos), len(holes), failures)
