"""The parameters of refinement, as `foveate tune` writes them."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from foveate.io.toml import read_toml

Method = Literal["none", "auto", "vapor", "crf", "shrink"]
Positive = Annotated[float, Meta(gt=0, le=100)]
Percent = Annotated[int, Meta(ge=0, le=100)]


class _Strict(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Vapor(_Strict, frozen=True):
    """The paper's values. It gives none for `starts` or for Canny.

    Canny's blur is a share of the mask's side, and its upper threshold a percentile of the
    gradient inside the mask, so that both hold at any size and contrast.
    """

    sigma: Positive = 4.0
    eps: Annotated[float, Meta(ge=1, le=5)] = 2.0
    min_points: Annotated[int, Meta(ge=1)] = 11
    size_coefficient: Annotated[float, Meta(gt=0)] = 21.0
    max_opr: Percent = 19
    min_coa: Percent = 36
    starts: Annotated[int, Meta(ge=1, le=100)] = 2
    canny_blur: Annotated[float, Meta(gt=0, le=1)] = 0.025
    canny_percentile: Percent = 80


class Crf(_Strict, frozen=True):
    """`reach` is the appearance kernel's spread as a share of the crop's side."""

    appearance_weight: Annotated[float, Meta(ge=0, le=100)] = 3.0
    reach: Positive = 0.15
    colour_sigma: Positive = 13.0
    smoothness_weight: Annotated[float, Meta(ge=0, le=100)] = 3.0
    smoothness_sigma: Positive = 2.0
    iterations: Annotated[int, Meta(ge=1, le=50)] = 5


class Shrink(_Strict, frozen=True):
    """Plain erosion, to this share of the mask's area."""

    share: Annotated[float, Meta(gt=0, le=1)] = 0.7


class Settings(_Strict, frozen=True):
    format_version: Literal[1] = 1
    method: Method = "auto"
    vapor: Vapor = Vapor()
    crf: Crf = Crf()
    shrink: Shrink = Shrink()


def read_settings(path: Path) -> Settings:
    return read_toml(path, Settings)
