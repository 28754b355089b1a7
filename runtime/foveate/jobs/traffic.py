"""`foveate traffic`: cameras in, stored and published counts out, for months."""

import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

from foveate.io.live import is_live
from foveate.io.systemd import notify
from foveate.jobs.streaming import Tally, logger
from foveate.traffic.health import Seconds
from foveate.traffic.metrics import UnitMetrics
from foveate.traffic.publisher import Publisher
from foveate.traffic.site import VEHICLES, Site
from foveate.traffic.station import Station
from foveate.traffic.store import Store, connected
from foveate.zoom.segmenter import Segmenter
from foveate_engines.engine import Engine

_WEAK_SCORE = 0.1
_FLUSH_S = 2.0
_PRUNE_S = 3600.0
_CLOCK_STEP_S = 2.0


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
            Station(site, camera, segmenter, store, metrics, tally, resources)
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
