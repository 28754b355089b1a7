"""What a user can choose at export. It imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from foveate_engines.errors import FoveateError

MAX_SIDE = 4096


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """None leaves a choice to the network, which reads it from the weights where it can."""

    size_hw: tuple[int, int] | None = None
    labels: tuple[str, ...] | None = None
    detections: int = 100
    mask_size: int = 56
    proposals: int = 1000
    foreground: str | None = None
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[float, float, float] = (255, 255, 255)
    resize: Literal["letterbox", "stretch"] | None = None

    def __post_init__(self) -> None:
        limits = [
            ("detections", self.detections, 1, 1000),
            ("mask size", self.mask_size, 7, 256),
            ("proposals", self.proposals, 1, 3840),
            *(("size", side, 32, MAX_SIDE) for side in self.size_hw or ()),
        ]
        for name, value, low, high in limits:
            if not low <= value <= high:
                raise FoveateError(f"{name}: expected {low} to {high}, got {value}")
        if 0 in self.std:
            raise FoveateError("std: expected no zero")

    def class_names(self, count: int, known: tuple[str, ...] = ()) -> tuple[str, ...]:
        """The user's names, else those that came with the weights, else numbers."""
        if self.labels is None:
            return known if len(known) == count else tuple(f"class{n}" for n in range(count))
        if len(self.labels) != count:
            raise FoveateError(
                f"--labels has {len(self.labels)} names, and the weights have {count} classes."
            )
        return self.labels
