"""Fits the guard of `refine --method auto`. Run: python -m scripts.fit_refine_guard POTHOLES OTHER

Both are folders with images/ and truth.json. The second holds other objects, so that the guard
leaves good masks of those alone too.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPRegressor

from benchmarks.spoiled_masks import spoiled, true_masks
from foveate.refine.auto import GUARD_FILE, SHARES, evidence, shrunk
from foveate.refine.tuning import Example


def random_mask(truth, size_hw, rng):
    growth = rng.uniform(1.6, 3.0) if rng.random() < 0.4 else np.exp(rng.normal(0.02, 0.14))
    flaws = rng.uniform(0, 0.07, 2) * (rng.random() < 0.7)
    return spoiled(
        truth,
        size_hw,
        rng,
        growth,
        *flaws,
        rng.choice(["disc", "disc", "square", "scale", "smooth"]),
    )


def main(folders: list[str]) -> None:
    rng, features, gains = np.random.default_rng(0), [], []
    for folder, repeats in zip(folders, (16, 8), strict=True):
        for name, image, truth in true_masks(Path(folder), least=10, most=240):
            for _ in range(repeats):
                example = Example.of(name, image, random_mask(truth, image.shape[:2], rng), truth)
                if example.crop.mask.any():
                    before, *after = (example.der(shrunk(example.crop.mask, s)) for s in SHARES)
                    features.append(evidence(example.crop))
                    gains.append((before - np.array(after)) / 100)
    mean, spread = np.mean(features, axis=0), np.std(features, axis=0) + 1e-6
    network = MLPRegressor(hidden_layer_sizes=(64, 32), alpha=0.03, max_iter=40, random_state=0)
    network.fit((features - mean) / spread, gains)
    weights, biases = network.coefs_, network.intercepts_
    weights[0] = weights[0] / spread[:, None]
    biases[0] = biases[0] - mean @ weights[0]
    layers = {f"weights{n}": w for n, w in enumerate(weights)} | {
        f"bias{n}": b for n, b in enumerate(biases)
    }
    np.savez(GUARD_FILE, **{name: values.astype(np.float32) for name, values in layers.items()})


if __name__ == "__main__":
    main(sys.argv[1:])
