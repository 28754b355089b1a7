import numpy as np
import pytest
from pycocotools import mask as coco_masks

from foveate import FoveateError, Instances
from foveate.io import rle
from foveate.io.coco import dataset_of
from foveate.masks import Patch
from foveate.scoring.instances import average_precision
from tests.helpers import instances_of, scene


def three():
    masks = [scene((40, 60), (n * 10, 5, n * 10 + 8, 20))[..., 0] > 0 for n in range(3)]
    return masks, instances_of(masks, [0.2, 0.9, 0.5], [0, 1, 0], ("car", "bus"))


@pytest.mark.parametrize(
    ("index", "places"),
    [
        (1, [1]),
        (-1, [2]),
        (slice(1, None), [1, 2]),
        ([2, 0], [2, 0]),
        ([], []),
        (np.arange(3) > 1, [2]),
    ],
)
def test_it_indexes_like_numpy(index, places):
    masks, found = three()
    part = found[index]
    assert part.names == [found.names[place] for place in places]
    assert all((part.full_mask(n) == masks[place]).all() for n, place in enumerate(places))


def test_one_pixel_has_the_box_zero_to_one():
    assert instances_of([scene((3, 3), (0, 0, 1, 1))[..., 0] > 0]).boxes.tolist() == [[0, 0, 1, 1]]


def test_arrays_of_different_lengths_are_refused():
    with pytest.raises(FoveateError, match=r"boxes: expected shape \(2, 4\), got \(1, 4\)"):
        Instances(np.zeros((1, 4)), np.zeros(2), np.zeros(2), (5, 5))


def test_it_goes_to_supervision_and_back():
    pytest.importorskip("supervision")
    masks, found = three()
    detections = found.to_supervision()
    np.testing.assert_array_equal(detections.mask, masks)
    back = Instances.from_supervision(detections, found.size_hw)
    assert back.names == found.names and (back.boxes == found.boxes).all()
    np.testing.assert_array_equal([back.full_mask(n) for n in range(3)], masks)
    assert len(Instances.from_supervision(found[:0].to_supervision(), (40, 60))) == 0


@pytest.mark.parametrize("seed", range(40))
def test_run_lengths_are_pycocotools(seed):
    rng = np.random.default_rng(seed)
    size_hw = tuple(rng.integers(1, [8, 90][seed % 2], 2).tolist())
    mask = rng.random(size_hw) < rng.choice([0, 0.02, 0.5, 0.98, 1])
    ours = rle.encode(Patch(0, 0, mask).trimmed(), size_hw)
    assert ours["counts"] == coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    np.testing.assert_array_equal(rle.decode(ours).within((0, 0, *size_hw[::-1])), mask)


@pytest.mark.parametrize(("count", "kept", "expected"), [(300, 300, 100), (4, 0, 0), (0, 0, None)])
def test_scoring_a_crowd_and_nothing(count, kept, expected):
    corners = np.arange(count).repeat(2).reshape(-1, 2) * 5
    truth = Instances(
        np.hstack([corners, corners + 4]), np.ones(count), np.zeros(count), (1500, 1500)
    )
    datasets = (dataset_of([("a.jpg", found)], ("car",)) for found in (truth[:kept], truth))
    assert average_precision(*datasets).ap == pytest.approx(expected)
