"""One picture on its way through a pipeline."""

from dataclasses import dataclass
from fractions import Fraction

from foveate_engines.engine import Array


@dataclass(frozen=True, eq=False)
class Frame:
    """Upright uint8 RGB `[H,W,3]`, with the name of its file.

    A video's frame also has its `number`, from 0, and its `time` in seconds.
    """

    image: Array
    source: str
    number: int | None = None
    time: Fraction = Fraction(0)

    @property
    def name(self) -> str:
        return self.source if self.number is None else f"{self.source}#{self.number:06}"
