"""`foveate traffic`: cameras in, stored and published counts out, for months."""

import threading
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from urllib.parse import quote

from foveate.io.live import is_live
from foveate.io.systemd import notify
from foveate.jobs.streaming import Tally, logger
from foveate.traffic.counter import Crossing
from foveate.traffic.exports import Export, mot_export, video_export
from foveate.traffic.feeds import LiveFeed, Recording
from foveate.traffic.health import Seconds
from foveate.traffic.metrics import UnitMetrics
from foveate.traffic.publisher import Publisher
from foveate.traffic.site import VEHICLES, Camera, Site
from foveate.traffic.store import Store, Vehicle, connected
from foveate.traffic.watcher import RoadWatcher
from foveate.zoom.segmenter import Segmenter
from foveate_engines.engine import Engine
from foveate_engines.errors import FoveateError
from foveate_engines.files import check_output

_WEAK_SCORE = 0.1
_FLUSH_S = 2.0
_PRUNE_S = 3600.0
_CLOCK_STEP_S = 2.0
_SILENCE_S = 2.0
_GIVE_UP_S = 10.0


def run_traffic(
    site: Site,
    engine: Engine,
    stop: threading.Event | None = None,
    *,
    tracks: Path | None = None,
    video: Path | None = None,
) -> Tally:
    """Count until `stop` is set or every recording has ended. `tracks` and `video` are folders."""
    stop, tally, database = stop or threading.Event(), Tally(), Path(site.database)
    classes = (
        site.classes or [name for name in engine.card.labels if name.lower() in VEHICLES] or None
    )
    segmenter = Segmenter(engine, classes=classes, min_score=min(_WEAK_SCORE, site.min_score))
    with ExitStack() as resources:
        store, metrics = (
            Store(resources.enter_context(connected(database, create=True))),
            UnitMetrics(database.parent),
        )
        _start_services(site, store, metrics, resources)
        stations = [
            _Station(site, camera, segmenter, store, metrics, tally, resources)
            for camera in site.camera
        ]
        for station in stations:
            station.export_to(tracks, video, resources)
        chores = _Chores(site, store, metrics)
        notify("READY=1")
        while not stop.is_set() and (running := [s for s in stations if not s.feed.ended]):
            if not sum(station.step() for station in running):
                stop.wait(0.005)
            chores.run()
        for station in stations:
            station.record(station.watcher.finish())
        store.flush()
        if store.failing:
            tally.fail(f"{store.waiting} records could not be written to {database}.")
    return tally


def _start_services(site: Site, store: Store, metrics: UnitMetrics, resources: ExitStack) -> None:
    metrics.watch("store_failing", "1 while the database cannot be written", lambda: store.failing)
    if site.mqtt:
        publisher = resources.enter_context(
            closing(Publisher(site.mqtt, site.unit, Path(site.database)))
        )
        metrics.watch(
            "broker_connected", "1 while the broker is connected", lambda: publisher.is_connected
        )
    if site.metrics:
        resources.enter_context(metrics.serving(site.metrics))
    resources.callback(store.flush)


class _Station:
    """One camera's share of the unit."""

    def __init__(
        self,
        site: Site,
        camera: Camera,
        segmenter: Segmenter,
        store: Store,
        metrics: UnitMetrics,
        tally: Tally,
        resources: ExitStack,
    ) -> None:
        self._site, self._camera, self._labels = site, camera, segmenter.card.labels
        self._store, self._metrics, self._tally = store, metrics, tally
        self.feed = (
            LiveFeed(camera)
            if is_live(camera.source)
            else Recording(camera, site, segmenter.fingerprint)
        )
        resources.callback(self.feed.close)
        self.watcher = RoadWatcher(segmenter, camera, site.windows, site.min_score)
        self._serials = count(1)
        self._exports: list[Export] = []
        self._received = self._dropped = self._done = 0
        self._latency, self._last_frame, self._failing = 0.0, time.monotonic(), False

    def export_to(self, tracks: Path | None, video: Path | None, resources: ExitStack) -> None:
        stem = quote(self._camera.name, safe=" ")
        if tracks:
            self._exports.append(resources.enter_context(mot_export(tracks / f"{stem}.txt")))
        if video:
            check_output(
                video / f"{stem}.mp4", [Path(camera.source) for camera in self._site.camera]
            )
            self._exports.append(
                resources.enter_context(video_export(video / f"{stem}.mp4", self._camera))
            )

    def step(self) -> bool:
        """Process the next frame, and say whether there was one."""
        try:
            capture, began = self.feed.take(), time.monotonic()
            if capture is None:
                if began - self._last_frame > _SILENCE_S:
                    self.record(self.watcher.finish())
                return False
            watched = self.watcher.watch(capture.time, capture.image)
        except FoveateError as error:
            if self.feed.ended or not self._failing:
                self._tally.fail(f"{self._camera.name}: {error}")
            elif time.monotonic() - self._last_frame > _GIVE_UP_S:
                raise  # an engine that keeps failing is mended by a restart, if at all
            self._failing = True
            return False
        if self.feed.recording and not self._done:
            self._store.forget_recording(self.feed.recording)
        self._store.add_seconds(
            self._camera.name,
            capture.time + self.feed.utc_offset,
            watched.seconds,
            self.feed.recording,
        )
        self.record(watched.crossings)
        for export in self._exports:
            export(
                (self.feed.received - 1) * self._camera.stride, capture.time, capture.image, watched
            )
        self._last_frame, self._failing = time.monotonic(), False
        self._measure(self._last_frame - began, self._last_frame - capture.time)
        return True

    def record(self, crossings: list[Crossing]) -> None:
        for crossing in crossings:
            line, camera = crossing.line, self._camera.name
            parts = self._site.unit, camera, self.feed.run, str(next(self._serials))
            vehicle = Vehicle(
                id="/".join(quote(part, safe="") for part in parts),
                time=round(crossing.time + self.feed.utc_offset, 3),
                camera=camera,
                line=line.name,
                direction=line.forward if crossing.forward else line.backward,
                label=self._labels[crossing.label],
                speed_kmh=crossing.speed_kmh and round(crossing.speed_kmh, 1),
            )
            self._store.add_vehicle(vehicle, self.feed.recording)
            self._metrics.vehicles.labels(camera).inc()
            self._tally.instances += 1

    def _measure(self, latency: float, age: float) -> None:
        name, metrics, feed, zoom = self._camera.name, self._metrics, self.feed, self.watcher.zoom
        received, dropped = feed.received, feed.dropped
        metrics.frames_in.labels(name).inc(received - self._received)
        metrics.frames_dropped.labels(name).inc(dropped - self._dropped)
        metrics.frames_done.labels(name).inc()
        metrics.latency.labels(name).observe(latency)
        metrics.windows.labels(name).set(zoom.windows)
        self._received, self._dropped, self._done = received, dropped, self._done + 1
        self._tally.frames += 1
        if not feed.recording:  # a recording keeps its budget, so that its result repeats
            metrics.frame_age.labels(name).observe(age)
            self._latency += 0.2 * (latency - self._latency)
            if self._done % 10 == 0:
                allowed = 1 / self._site.fps / len(self._site.camera)
                zoom.windows = next_budget(
                    zoom.windows, self._site.windows, self._latency / allowed
                )


def next_budget(windows: int, most: int, load: float) -> int:
    """One window fewer if frames take too long, and one more if that would still leave room."""
    if load > 1:
        return max(windows - 1, 0)
    return min(windows + (load * (windows + 2) / (windows + 1) < 0.9), most)


class _Chores:
    """What is done between frames: writing, pruning, and watching the clock."""

    def __init__(self, site: Site, store: Store, metrics: UnitMetrics) -> None:
        self._site, self._store, self._metrics = site, store, metrics
        self._flush_at = self._prune_at = 0.0
        self._clock = time.time() - time.monotonic()

    def run(self) -> None:
        now, wall, store = time.monotonic(), time.time(), self._store
        step, self._clock = wall - now - self._clock, wall - now
        if abs(step) > _CLOCK_STEP_S:
            logger.warning(
                f"The system clock stepped by {step:+.0f} s. The bins on both sides are flagged."
            )
            self._metrics.clock_steps.inc()
            for camera in (camera for camera in self._site.camera if is_live(camera.source)):
                for moment in (wall - step, wall):
                    store.add_seconds(camera.name, moment, Seconds(clock_steps=1))
        if now >= self._flush_at or (store.waiting and not store.failing):
            store.flush()
            notify("WATCHDOG=1")
            self._flush_at = now + _FLUSH_S
        if self._site.retention_days and now >= self._prune_at:
            store.prune(
                wall - 86400 * self._site.retention_days, spare_unsent=self._site.mqtt is not None
            )
            self._prune_at = now + _PRUNE_S
