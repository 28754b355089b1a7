"""Real servers on loopback, which a test can kill and start again."""

import json
import socket
import subprocess
from contextlib import nullcontext, suppress
from fractions import Fraction

import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client

from foveate.io.video import video_writer
from tests.helpers import free_port, wait_until


class Process:
    def __init__(self, *command, port=None, **options):
        self.command, self.port, self.options = list(map(str, command)), port, options

    def __enter__(self):
        self.process = subprocess.Popen(
            self.command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **self.options
        )
        wait_until(self._listening)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    start, kill = __enter__, __exit__

    def _listening(self):
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self.port)) if self.port else nullcontext(),
        ):
            return True


def broker(program, folder, *settings):
    port = free_port()
    lines = [
        "user root",
        f"listener {port} 127.0.0.1",
        "persistence true",
        f"persistence_location {folder}/",
    ]
    lines += [
        "autosave_interval 1",
        "autosave_on_changes true",
        "log_dest none",
        *(settings or ["allow_anonymous true"]),
    ]
    (folder / "mosquitto.conf").write_text("\n".join(lines))
    return Process(program("mosquitto"), "-c", folder / "mosquitto.conf", port=port)


def rtsp_server(program, folder):
    port, others = (
        free_port(),
        "".join(f"{name}: false\n" for name in ("rtmp", "hls", "webrtc", "srt")),
    )
    (folder / "mediamtx.yml").write_text(
        f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{others}paths:\n  all_others:\n"
    )
    return Process(program("mediamtx"), folder / "mediamtx.yml", port=port, cwd=folder)


def camera(program, clip, server):
    url = f"rtsp://127.0.0.1:{server.port}/road"
    loop = ["-v", "quiet", "-re", "-stream_loop", "-1", "-i", clip]
    coding = ["-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-g", "10"]
    return url, Process(
        program("ffmpeg"), *loop, *coding, "-rtsp_transport", "tcp", "-f", "rtsp", url
    )


def road_clip(path, seconds=2, zoom=1):
    """At 30 frames a second, a red car drives up the picture and crosses y = 120 once a second."""
    with video_writer(path) as write:
        for number in range(30 * seconds):
            image, top = np.full((240, 320, 3), 60, np.uint8), 205 - 7 * (number % 30)
            image[max(top, 0) : top + 30, 140:180] = (255, 0, 0)
            write(image.repeat(zoom, 0).repeat(zoom, 1), Fraction(number, 30))
    return path


class Subscriber:
    def __init__(self, port, prepare=lambda client: None):
        self.messages, ready = [], []
        self.client = client = Client(
            CallbackAPIVersion.VERSION2, "subscriber", clean_session=False
        )
        client.on_connect = lambda *_: client.subscribe("#", qos=1)
        client.on_subscribe = lambda *_: ready.append(True)
        client.on_message = lambda _, __, message: self.messages.append(
            (message.topic, message.payload)
        )
        client.reconnect_delay_set(1, 1)
        prepare(client)
        client.connect("127.0.0.1", port)
        client.loop_start()
        wait_until(lambda: ready)

    def records(self):
        return [
            json.loads(payload) for topic, payload in self.messages if topic.endswith("/vehicles")
        ]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
