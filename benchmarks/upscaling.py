"""Luma PSNR of x2 upscalers. Run: python -m benchmarks.upscaling PHOTOS MODEL..."""

import sys
from pathlib import Path

import cv2
import numpy as np

from foveate import load_engine
from foveate_cli.console import print_table
from foveate_export.samples import photos_in


def main(folder: str, *models: str) -> None:
    photos = [
        photo[: len(photo) // 2 * 2, : photo.shape[1] // 2 * 2][:512, :512]
        for photo in photos_in(Path(folder), 60)
    ]
    methods = {
        "bicubic": lambda small: cv2.resize(small, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    }
    for model in models:
        methods[model] = lambda small, run=load_engine(model).run: run(small[None])["image_up"][0]  # noqa: B008

    def psnr(enlarge, shrinking):
        pairs = (
            (p, enlarge(cv2.resize(p, None, fx=0.5, fy=0.5, interpolation=shrinking)))
            for p in photos
        )
        greys = ([cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pair] for pair in pairs)
        return f"{np.mean([cv2.PSNR(*pair) for pair in greys]):.2f}"

    rows = [
        (name, psnr(m, cv2.INTER_CUBIC), psnr(m, cv2.INTER_AREA)) for name, m in methods.items()
    ]
    print_table([f"dB on {len(photos)} photos", "shrunk bicubically", "shrunk by averaging"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
