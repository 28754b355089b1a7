import json
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from foveate import FoveateError, Segmenter, read_image
from foveate.io.images import upright_size, write_image
from foveate.io.names import match_names
from foveate.io.sources import find_sources
from foveate.io.video import read_video, video_writer
from foveate.jobs.segment import segment_files
from tests.helpers import BlobEngine, scene

UPRIGHT = scene((60, 90), (10, 5, 40, 25))
STORED_AS = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.transpose(1, 0, 2),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).transpose(1, 0, 2),
    8: lambda a: np.rot90(a, 3),
}


@pytest.mark.parametrize("suffix", [".png", ".JPG", ".tif", ".webp", ".heic"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_orientation_reads_upright(orientation, suffix, tmp_path):
    if suffix == ".heic":
        pytest.importorskip("pillow_heif").register_heif_opener()
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(STORED_AS[orientation](UPRIGHT)).save(path, exif=exif.tobytes())
    assert np.abs(read_image(path).astype(int) - UPRIGHT).mean() < 3
    assert upright_size(path) == (60, 90)


def test_sixteen_bits_and_transparency_look_as_in_a_viewer(tmp_path):
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    assert (read_image(tmp_path / "deep.png") == 128).all()
    assert (read_image(tmp_path / "clear.png") == 255).all()


def test_ordinary_files_decode_as_ffmpeg_shows_them(shared, program):
    for source in find_sources([shared / "data/ordinary"]):
        ours = next(source.frames()).image
        command = [program("ffmpeg"), "-v", "error", "-i", source.path, "-frames:v", "1"]
        raw = subprocess.check_output([*command, "-f", "rawvideo", "-pix_fmt", "rgba", "-"])
        theirs = np.frombuffer(raw, np.uint8).reshape(*ours.shape[:2], 4).astype(float)
        on_white = 255 + (theirs[..., :3] - 255) * theirs[..., 3:] / 255
        # FFmpeg ignores the ink profile.
        assert np.abs(on_white - ours).mean() < (30 if "cmyk" in source.name else 3), source.name


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 40000 40000 255 ")
    with pytest.raises(FoveateError, match="over the limit"):
        read_image(tmp_path / "huge.pgm")


def test_video_keeps_its_times_and_a_cut_file_is_named(tmp_path, program):
    times = [Fraction(n * n + n, 100) for n in range(12)]
    with video_writer(tmp_path / "12:30.mp4") as write:
        for time in times:
            write(UPRIGHT[:59], time)
    assert [frame.time for frame in read_video(tmp_path / "12:30.mp4")] == times
    whole = tmp_path / "whole.avi"
    subprocess.run(
        [program("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", "testsrc=d=4", whole], check=True
    )
    (tmp_path / "cut.avi").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    with pytest.raises(FoveateError, match=r"cut\.avi"):
        list(read_video(tmp_path / "cut.avi"))


def test_a_folder_as_users_keep_it(tmp_path):
    photos = tmp_path / "vol d'été"
    for name in ["a/x.JPG", "b/x.JPG", "b/x.png", "é 10.png", "é 2.png"]:
        write_image(photos / name, UPRIGHT)
    for name in ["._x.jpg", "Thumbs.db", "notes.txt", "empty.jpg", "empty.mp4"]:
        (photos / name).touch()
    (photos / "cut.png").write_bytes((photos / "b/x.png").read_bytes()[:90])
    with video_writer(photos / "clip.MP4") as write:
        for number in range(2):
            write(UPRIGHT, Fraction(number, 25))
    for _ in range(2):  # the second run must not read the first one's overlays
        tally = segment_files(Segmenter(BlobEngine()), [photos], photos / "out")
    saved = json.loads((photos / "out/instances.json").read_text())
    names = [
        "a/x.JPG",
        "b/x.JPG",
        "b/x.png",
        "clip.MP4#000000",
        "clip.MP4#000001",
        "é 2.png",
        "é 10.png",
    ]
    assert [image["file_name"] for image in saved["images"]] == names
    assert len(saved["annotations"]) == 7 and len(find_sources([photos / "out/overlays"])) == 6
    assert all(
        n in line
        for n, line in zip(["cut.png", "empty.jpg", "empty.mp4"], tally.failures, strict=True)
    )
    assert [s.name for s in find_sources([photos / "a", photos / "b/x.JPG"])] == names[:2]
    with pytest.raises(FoveateError, match="is an input inside"):
        segment_files(Segmenter(BlobEngine()), [photos / "out/overlays"], photos / "out")


@pytest.mark.parametrize(
    ("wanted", "offered", "expected"),
    [
        (["a.jpg"], ["images\\A.JPG"], {"a.jpg": "images\\A.JPG"}),
        (["x/a.jpg"], ["a.jpg"], {"x/a.jpg": "a.jpg"}),
        (["x/a.jpg"], ["y/a.jpg"], {}),
        (["a.jpg", "x/a.jpg"], ["a.jpg"], {"a.jpg": "a.jpg"}),
        (["e\u0301.jpg"], ["\u00e9.jpg"], {"e\u0301.jpg": "\u00e9.jpg"}),
    ],
)
def test_names_match_across_systems(wanted, offered, expected):
    assert match_names(wanted, offered) == expected


def test_a_doubtful_name_is_an_error():
    with pytest.raises(FoveateError, match="could be"):
        match_names(["a.jpg"], ["x/a.jpg", "y/a.jpg"])
