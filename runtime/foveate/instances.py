"""The one result type."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import numpy as np

from foveate.masks import Patch, ragged, render
from foveate_engines.engine import Array
from foveate_engines.errors import FoveateError


@dataclass(frozen=True, eq=False)
class Instances:
    """The objects found in one image, as parallel arrays that index like numpy's.

    Pixel (0, 0) covers [0, 1) x [0, 1), so the box of that one pixel is (0, 0, 1, 1).

    Attributes:
        boxes: float32 `[N,4]`, xyxy in the image's pixels.
        scores: float32 `[N]`, 0 to 1.
        labels: int32 `[N]`, places in `class_names`.
        size_hw: the image's height and width.
        masks: N probability grids of any size, or None from a box detector. Use `patch` or
            `full_mask` for pixels.
        extents: float32 `[N,4]`, the box that each grid is stretched over; `boxes` by default.
    """

    boxes: Array
    scores: Array
    labels: Array
    size_hw: tuple[int, int]
    class_names: tuple[str, ...] = field(default=(), repr=False)
    masks: Array | None = field(default=None, repr=False)
    extents: Array = field(default_factory=lambda: np.empty(0), repr=False)

    def __post_init__(self) -> None:
        count = len(self.scores)
        for name, values, dtype, shape in [
            ("boxes", self.boxes, np.float32, (count, 4)),
            ("scores", self.scores, np.float32, (count,)),
            ("labels", self.labels, np.int32, (count,)),
            ("extents", self.extents if len(self.extents) else self.boxes, np.float32, (count, 4)),
        ]:
            array = np.asarray(values, dtype)
            if array.shape != shape and (count or array.size):
                raise FoveateError(f"{name}: expected shape {shape}, got {array.shape}")
            object.__setattr__(self, name, array.reshape(shape))
        if self.masks is not None:
            if len(self.masks) != count:
                raise FoveateError(f"masks: expected {count}, got {len(self.masks)}")
            if getattr(self.masks, "dtype", None) != np.dtype(object):
                object.__setattr__(self, "masks", ragged(self.masks))

    @classmethod
    def empty(cls, size_hw: tuple[int, int], class_names: tuple[str, ...] = ()) -> "Instances":
        return cls(np.empty((0, 4)), np.empty(0), np.empty(0), size_hw, class_names)

    @classmethod
    def joined(cls, parts: Sequence["Instances"]) -> "Instances":
        """All of `parts`, which come from one image, as one."""
        parts = [part for part in parts if len(part)] or parts[-1:]
        masks = [part.masks for part in parts if part.masks is not None]
        return replace(
            parts[0],
            boxes=np.concatenate([part.boxes for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
            masks=np.concatenate(masks) if masks else None,
            extents=np.concatenate([part.extents for part in parts]),
        )

    @classmethod
    def from_supervision(
        cls, detections: Any, size_hw: tuple[int, int], class_names: tuple[str, ...] = ()
    ) -> "Instances":
        """From a `supervision.Detections`. Class names default to those in its `data`."""
        count = len(detections)
        labels = np.zeros(count, int) if detections.class_id is None else detections.class_id
        named = dict(zip(labels.tolist(), detections.data.get("class_name", ()), strict=False))
        names = class_names or tuple(
            str(named.get(n, n)) for n in range(max(named, default=-1) + 1)
        )
        scores = np.ones(count) if detections.confidence is None else detections.confidence
        found = cls(detections.xyxy, scores, labels, size_hw, names)
        if detections.mask is None:
            return found
        masked = found.with_patches(
            Patch(0, 0, np.asarray(detections.mask[n])) for n in range(count)
        )
        return replace(masked, boxes=found.boxes)

    def to_supervision(self) -> Any:
        """As a `supervision.Detections`, whose masks are the size of the image."""
        masks = [self.full_mask(n) for n in range(len(self))] if self.masks is not None else []
        return import_module("supervision").Detections(
            xyxy=self.boxes.copy(),
            mask=np.stack(masks) if masks else None,
            confidence=self.scores.copy(),
            class_id=self.labels.astype(int),
            data={"class_name": np.array(self.names, str)},
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: int | slice | Sequence[int] | Array) -> "Instances":
        chosen = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self,
            boxes=self.boxes[chosen],
            scores=self.scores[chosen],
            labels=self.labels[chosen],
            masks=None if self.masks is None else self.masks[chosen],
            extents=self.extents[chosen],
        )

    @property
    def names(self) -> list[str]:
        """The class name of each instance."""
        known = self.class_names
        return [known[n] if 0 <= n < len(known) else str(n) for n in self.labels.tolist()]

    def best_first(self) -> "Instances":
        return self[np.argsort(-self.scores, kind="stable")]

    def patch(self, index: int) -> Patch:
        """One soft mask in the image's pixels, cropped to its object. Without masks, its box."""
        grid = np.ones((1, 1)) if self.masks is None else self.masks[index]
        return render(grid, self.extents[index], self.size_hw)

    def full_mask(self, index: int) -> Array:
        """One mask as bool `[H,W]`."""
        return self.patch(index).hard().within((0, 0, self.size_hw[1], self.size_hw[0]))

    def with_patches(self, patches: Iterable[Patch]) -> "Instances":
        """The same objects with other masks, and boxes drawn tight round those."""
        trimmed = [patch.trimmed() for patch in patches]
        boxes = np.array([patch.xyxy for patch in trimmed])
        return replace(
            self, boxes=boxes, extents=boxes, masks=ragged(p.pixels.copy() for p in trimmed)
        )
