import json
import subprocess

import av
import cv2
import numpy as np
import pytest

from foveate import Card, PeopleMasker
from foveate.io.images import write_image
from foveate.io.video import read_video
from foveate.jobs.people import mask_people
from foveate.scoring.foreground import score_clip
from tests.helpers import iou, one_line

METHODS = ["auto", "afe", "nfe", "all"]


class RedEngine:
    """Takes whatever is red for a person, grown by `bias` pixels."""

    card, backend = Card(task="foreground", size_hw=(128, 128)), "test"

    def __init__(self, bias=0):
        self.bias, self.calls = bias, 0

    def run(self, images):
        self.calls += len(images)
        red = np.float32(images[0, ..., 0] > 200)
        return {"mask": cv2.dilate(red, np.ones((2 * self.bias + 1,) * 2))[None] * 0.98}


def frame_with(*lefts, shade=0):
    image = np.random.default_rng(shade).integers(80, size=(30, 40, 3), dtype=np.uint8).repeat(
        8, 0
    ).repeat(8, 1) + np.uint8(shade)
    for left in lefts:
        image[80:170, left : left + 40] = (255, 40, 40)
    return image


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("models", [1, 3])
def test_model_calls_and_a_cut_leaves_no_ghost(method, models):
    engines = [RedEngine() for _ in range(models)]
    masker = PeopleMasker(engines, method)
    for image in [frame_with(20)] * 6 + [frame_with(240, shade=100)] * 3 + [frame_with()[:100]] * 3:
        mask, truth = masker.push(image), image[..., 0] > 200
        assert iou(mask, truth) > 0.88 if truth.any() else not mask.any()
    assert [engine.calls for engine in engines] == [
        12 if method == "all" else 12 // models
    ] * models


def test_afe_averages_while_still_and_not_while_moving():
    def outputs(method, step):
        masker = PeopleMasker([RedEngine(), RedEngine(bias=4)], method)
        return [masker.push_soft(frame_with(20 + step * n)) for n in range(6)][2:]

    np.testing.assert_array_equal(outputs("afe", 0), outputs("all", 0))
    np.testing.assert_array_equal(outputs("nfe", 0), outputs("all", 0))
    assert not any((output == 125).sum() > 200 for output in outputs("afe", 15))
    assert all((output == 125).sum() > 2000 for output in outputs("nfe", 15))


@pytest.mark.parametrize("entry", range(5, 17))
def test_auto_picks_up_a_newcomer_within_half_a_second(entry):
    masker = PeopleMasker([RedEngine(), RedEngine()])
    masks = [
        masker.push(frame_with(20, *[270] * (number >= entry))) for number in range(entry + 20)
    ]
    assert all(iou(mask, frame_with(20, 270)[..., 0] > 200) > 0.85 for mask in masks[entry + 12 :])


def test_the_papers_measures():
    truth, found = np.arange(10) < 4, (np.arange(10) > 0) & (np.arange(10) < 6)
    first, second, empty = score_clip(
        [(found, truth), (truth, truth), (truth & False, truth & False)]
    )
    assert (
        first[:3] == (50, 25, 40) and second == (100, 0, 0, 30, 0) and empty == (100, 0, 0, 0, 40)
    )


@pytest.mark.parametrize(
    "effect", ["mask-video", "blur-people", "blur-background", "replace-background"]
)
@pytest.mark.parametrize("sound", ["aac", "pcm_s16le"])
def test_video_keeps_its_times_rotation_and_sound(effect, sound, shared, program, tmp_path):
    clip, source = tmp_path / "phone.MOV", shared / "data/ordinary/video_90.mov"
    tone = ["-f", "lavfi", "-i", "sine=d=1", "-c:a", sound]
    subprocess.run(
        [program("ffmpeg"), "-v", "error", "-i", source, *tone, "-c:v", "copy", clip], check=True
    )
    write_image(tmp_path / "wall.png", np.full((9, 30, 3), 200, np.uint8))
    wall = tmp_path / "wall.png" if effect == "replace-background" else None
    mask_people(PeopleMasker([RedEngine()]), clip, tmp_path, effect=effect, background=wall)
    before, after = (list(read_video(path)) for path in (clip, tmp_path / f"{effect}.mp4"))
    assert [float(f.time) for f in after] == pytest.approx(
        [float(f.time) for f in before], abs=1e-3
    )
    assert after[0].image.shape == before[0].image.shape
    with av.open(str(tmp_path / f"{effect}.mp4")) as result:
        assert sum(frame.samples / frame.rate for frame in result.decode(audio=0)) == pytest.approx(
            1, abs=0.1
        )


def test_from_the_command_line_to_a_score(cli, exported, shared, tmp_path):
    clip = shared / "data/people/lucia"
    models = [
        exported("selfie", name)
        for name in ("selfie_segmentation.tflite", "selfie_segmentation_landscape.tflite")
    ]
    assert (
        cli("people", clip / "frames", "--model", models[0], "--model", models[1], "-o", tmp_path)[
            0
        ]
        == 0
    )
    groups = json.loads(
        cli("eval", tmp_path, clip / "masks", "--json", "--plot", tmp_path / "plot.png")[1]
    )
    assert (
        groups[-1]["frames"] == 35
        and groups[-1]["mean_iou"] > 80
        and (tmp_path / "plot.png").exists()
    )
    one_line(
        cli("people", tmp_path / "masks", "--model", models[0], "-o", tmp_path),
        "is an input inside",
    )
