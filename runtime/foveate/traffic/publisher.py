"""Sending stored records over MQTT, each at least once."""

import logging
import os
import sqlite3
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion

from foveate.traffic.site import Mqtt
from foveate.traffic.store import VEHICLE_COLUMNS, Vehicle, connected
from foveate_engines.errors import FoveateError, first_line

PASSWORD_VARIABLE = "FOVEATE_MQTT_PASSWORD"
_BATCH = 100
_POLL_S = 0.2
_SAFE_AFTER_S = 2.0
_CLOSING_S = 10.0
_UNSENT = (
    f"SELECT number, {VEHICLE_COLUMNS} FROM vehicles "
    "WHERE NOT sent AND number > ? ORDER BY number LIMIT ?"
)
logger = logging.getLogger("foveate")


class Publisher:
    """A row is marked as sent once the broker has acknowledged it and stayed up a little longer.

    A broker that dies may not yet have saved or passed on what it acknowledged.
    """

    def __init__(self, settings: Mqtt, unit: str, database: Path) -> None:
        # Quoting keeps a / + or # in the unit's name from acting as part of the topic's syntax.
        self._root, self._database = f"{settings.topic}/{quote(unit, safe='')}", database
        self._where, self._told = f"The broker at {settings.host}:{settings.port}", False
        self._connections = 0
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, f"foveate-{quote(unit, safe='')}"
        )
        if settings.tls:
            try:
                client.tls_set(settings.ca_file)
            except OSError as error:
                raise FoveateError(
                    f"{settings.ca_file} is not a usable CA file: {first_line(error)}"
                ) from error
        if settings.username:
            client.username_pw_set(settings.username, os.environ.get(PASSWORD_VARIABLE))
        client.will_set(f"{self._root}/status", "offline", qos=1, retain=True)
        client.on_connect = self._connected
        client.on_connect_fail = lambda *_: self._report(
            "cannot be reached, or its certificate is not trusted"
        )
        client.on_disconnect = lambda *_: self._report("has gone")
        client.reconnect_delay_set(1, 8)
        client.connect_async(settings.host, settings.port, keepalive=20)
        self._closing, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)
        client.loop_start()
        self._thread.start()

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected()

    def close(self) -> None:
        """Send what is left, for a few seconds at most. The rest goes on the next run."""
        self._closing.set()
        self._thread.join(_CLOSING_S)
        self._closed.set()
        self._told = True
        with suppress(RuntimeError, ValueError):
            self._client.publish(
                f"{self._root}/status", "offline", qos=1, retain=True
            ).wait_for_publish(1)
        self._client.disconnect()
        self._client.loop_stop()
        self._thread.join()

    def _connected(self, client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        if reason.is_failure:
            self._report(f"refuses us: {reason}")
            return
        self._told, self._connections = False, self._connections + 1
        logger.info(f"{self._where} is connected.")
        client.publish(f"{self._root}/status", "online", qos=1, retain=True)

    def _report(self, trouble: str) -> None:
        if not self._told:
            logger.warning(f"{self._where} {trouble}. Records are kept until it answers.")
        self._told = True

    def _send(self) -> None:
        safe = offered = connection = (
            0  # row numbers, kept here because a full disk cannot mark rows
        )
        acknowledged: deque[tuple[float, int]] = deque()
        with connected(self._database) as link:
            while not self._closed.is_set():
                last_call = self._closing.is_set()
                if connection != self._connections or not self.is_connected:
                    connection, offered = self._connections, safe
                    acknowledged.clear()
                with suppress(sqlite3.OperationalError):
                    rows = link.execute(_UNSENT, [offered, _BATCH]).fetchall()
                    if last_call and not rows and not acknowledged:
                        return
                    if (
                        rows
                        and self.is_connected
                        and self._delivered([Vehicle(*row[1:]) for row in rows])
                    ):
                        offered = rows[-1][0]
                        acknowledged.append((time.monotonic() + _SAFE_AFTER_S, offered))
                        continue
                    while acknowledged and acknowledged[0][0] < time.monotonic():
                        safe = acknowledged.popleft()[1]
                        with link:
                            link.execute(
                                "UPDATE vehicles SET sent = 1 WHERE NOT sent AND number <= ?",
                                [safe],
                            )
                self._closed.wait(_POLL_S)

    def _delivered(self, vehicles: list[Vehicle]) -> bool:
        topic = f"{self._root}/vehicles"
        messages: list[MQTTMessageInfo] = [
            self._client.publish(topic, msgspec.json.encode(v.as_record()), qos=1) for v in vehicles
        ]
        with suppress(RuntimeError, ValueError):  # the connection dropped before one was queued
            while not all(message.is_published() for message in messages):
                if self._closed.wait(0.01):
                    return False
            return True
        return False
