import json
from itertools import islice

import cv2
import numpy as np
import pytest

from benchmarks.spoiled_masks import good, loose, true_masks
from foveate import Instances, Refiner
from foveate.io.coco import coco_writer
from foveate.refine import moed, route
from foveate.refine.crf import mean_field
from foveate.refine.settings import Crf, Settings, Vapor, read_settings
from foveate.refine.tuning import Example, ders_of
from foveate.refine.vapor import boxed, vapor
from tests.helpers import instances_of, one_line
from tests.runtime import vapor_oracle as oracle


@pytest.fixture(scope="module")
def potholes(shared):
    return list(true_masks(shared / "data/potholes/val"))


def examples(potholes, spoil):
    rng = np.random.default_rng(0)
    return [
        Example.of(name, image, spoil(truth, image.shape[:2], rng), truth)
        for name, image, truth in potholes
    ]


@pytest.mark.parametrize("seed", range(12))
def test_each_stage_is_the_direct_versions(seed):
    rng = np.random.default_rng(seed)
    grey = cv2.resize(rng.integers(256, size=(9, 9), dtype=np.uint8), (50, 40))
    assert (
        np.abs(moed.edge_strength(grey, 2.0).astype(int) - oracle.direct_strength(grey, 2.0)).max()
        <= 1
    )
    edges = np.uint8(rng.random((40, 50)) < rng.uniform(0.2, 0.8))
    settings = Vapor(
        eps=[1, 1.5, 2, 3][seed % 4],
        min_points=int(rng.integers(3, 6 + 3 * (seed % 4))),
        size_coefficient=12,
    )
    np.testing.assert_array_equal(
        moed.denoised(edges, settings), oracle.direct_denoised(edges, settings)
    )
    points = rng.random((40, 50)) < rng.uniform(0.01, 0.2)
    np.testing.assert_array_equal(
        route.route(points, 3), oracle.direct_route(np.argwhere(points), 3)
    )
    np.testing.assert_array_equal(route.optimal_area(points, 3), oracle.direct_area(points, 3))


def test_vapor_is_the_direct_version_on_real_potholes(potholes):
    same, paths = [], set()
    for example in examples(potholes[::10], loose):
        ours, (mask, path) = (
            vapor(example.crop, Vapor()),
            oracle.direct_vapor(example.crop, Vapor()),
        )
        same.append(ours.path == path and (ours.mask[boxed(example.crop)[2]] == mask).all())
        paths.add(path)
    # A pixel that rounds the other way in single precision can turn a route.
    assert np.mean(same) >= 0.9 and paths == {"moed", "han:opr", "han:coa"}


@pytest.mark.parametrize("seed", range(3))
def test_mean_field_is_the_brute_force_one(seed):
    rng, settings = np.random.default_rng(seed), Crf(smoothness_sigma=1.5)
    image = np.uint8(np.where(np.arange(30)[:, None] < 14, 60, 150) + rng.normal(0, 8, (24, 30, 3)))
    prior = np.clip(0.5 + (15 - np.arange(30)) / 20 + rng.normal(0, 0.1, (24, 30)), 0.03, 0.97)
    places, colours = np.argwhere(prior > 0), image.reshape(-1, 3).astype(float)
    apart, unlike = (np.square(values[:, None] - values).sum(2) for values in (places, colours))
    appearance = np.exp(
        -apart / (2 * settings.reach**2 * prior.size) - unlike / (2 * settings.colour_sigma**2)
    )
    smoothness = np.exp(-apart / (2 * settings.smoothness_sigma**2))
    kernel = settings.appearance_weight * appearance / appearance.sum(1, keepdims=True)
    kernel += settings.smoothness_weight * smoothness / smoothness.sum(1, keepdims=True)
    belief = start = np.column_stack([1 - prior.ravel(), prior.ravel()])
    for _ in range(settings.iterations):
        belief = start * np.exp(-kernel @ belief[:, ::-1])
        belief /= belief.sum(1, keepdims=True)
    expected = belief[:, 1].reshape(prior.shape)
    np.testing.assert_allclose(
        mean_field(image, prior, settings, landmarks=prior.size), expected, atol=2e-3
    )
    assert (
        (mean_field(image, prior, settings, landmarks=100) > 0.5) == (expected > 0.5)
    ).mean() > 0.98


def test_auto_mends_loose_masks_and_spares_good_ones(potholes):
    def gain(spoil):
        spoiled = examples(potholes, spoil)
        return (ders_of(spoiled, Settings(method="none")) - ders_of(spoiled, Settings())).mean()

    assert gain(loose) > 26 and gain(good) > -0.5


@pytest.mark.parametrize("method", ["auto", "vapor", "crf", "shrink"])
@pytest.mark.parametrize("size_hw", [(1, 1), (2, 900), (700, 500)])
def test_odd_masks_are_never_lost(method, size_hw):
    image = np.random.default_rng(0).integers(256, size=(*size_hw, 3), dtype=np.uint8)
    masks = [np.ones(size_hw, bool), np.eye(*size_hw, dtype=bool), np.zeros(size_hw, bool)]
    refined = Refiner.named(method).refine(image, instances_of(masks)).instances
    assert [refined.full_mask(n).any() for n in range(3)] == [True, True, False]
    assert len(Refiner.named(method).refine(image, Instances.empty(size_hw)).instances) == 0


@pytest.mark.parametrize(("spoil", "helps"), [(loose, True), (lambda truth, *_: truth, False)])
def test_tune_then_refine(spoil, helps, cli, potholes, shared, tmp_path):
    data, rng, masks = (
        shared / "data/potholes/val",
        np.random.default_rng(0),
        tmp_path / "found.json",
    )
    with coco_writer(masks, ("pothole",)) as writer:
        for name, image, truth in islice({row[0]: row for row in potholes}.values(), 16):
            writer.add(
                name,
                instances_of(
                    [spoil(truth, image.shape[:2], rng).within((0, 0, *image.shape[1::-1]))]
                ),
            )
    settings = tmp_path / "refine.toml"
    status, report, _ = cli(
        "tune", data / "images", "--masks", masks, "--truth", data / "truth.json", "-o", settings
    )
    assert status == 0 and "held out" in report and ("no refinement" not in report) == helps
    assert (read_settings(settings).method != "none") == helps
    flags = "--settings", settings, "--method", "vapor", "--debug"
    assert cli("refine", data / "images", "--masks", masks, *flags, "-o", tmp_path / "out")[0] == 0
    saved = json.loads((tmp_path / "out/instances.json").read_text())["annotations"]
    assert {a["refined"].partition(":")[0] for a in saved} <= {"moed", "han"}
    assert len(list((tmp_path / "out/debug").glob("*.png"))) == len(saved) == 16
    one_line(
        cli(
            "refine",
            data / "images",
            "--masks",
            tmp_path / "out/instances.json",
            "-o",
            tmp_path / "out",
        ),
        "also an input",
    )
